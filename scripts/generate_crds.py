"""Write crds/ from the models in piton.api."""

from pathlib import Path

import yaml

from piton.api.crds import definitions

CRDS = Path(__file__).parent.parent / "crds"
HEADER = "# Generated from operator/piton/api by `make crds`. Do not edit.\n"


def rendered() -> dict[Path, str]:
    return {
        CRDS / name: HEADER + yaml.safe_dump(definition, sort_keys=False, width=100)
        for name, definition in definitions().items()
    }


if __name__ == "__main__":
    for path, text in rendered().items():
        path.write_text(text)
