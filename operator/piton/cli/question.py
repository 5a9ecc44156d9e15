"""The flags with which a cluster is asked."""

from pathlib import Path
from typing import NamedTuple


class Question(NamedTuple):
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    all_namespaces: bool = False
    config: Path | None = None
    output: str | None = None

    @property
    def narrowed_to(self) -> str:
        """For a view of the whole cluster: the one namespace that was asked for, if any."""
        return "" if self.all_namespaces else self.namespace or ""
