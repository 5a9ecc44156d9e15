"""Finds the API server's address and our credentials, in the pod or in a kubeconfig."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

from kubernetes_asyncio import client, config
from kubernetes_asyncio.config.kube_config import KubeConfigMerger

_SERVICE_ACCOUNT_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class NoClusterError(Exception):
    pass


class Target(NamedTuple):
    """A command's --kubeconfig and --context. As in kubectl, a kubeconfig beats a pod's account."""

    kubeconfig: str | None = None
    context: str | None = None


class Credentials(NamedTuple):
    configuration: client.Configuration
    namespace: str


async def load_credentials(target: Target | None) -> Credentials:
    """The operator passes no target, and so prefers its pod's service account."""
    # The library would log the same failures that we raise.
    logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)
    chosen, context = target or Target()
    paths = chosen or os.environ.get("KUBECONFIG") or "~/.kube/config"
    exists = _any_exists(paths)
    if not (target and (exists or chosen or context)) and (own := _in_cluster()):
        return own
    if not exists:
        raise NoClusterError(f"{'' if chosen else 'not in a cluster, and '}{paths} does not exist")
    configuration = client.Configuration()
    try:
        loader = await config.load_kube_config(
            paths, context or _current_context(paths), configuration, persist_config=False
        )
    except Exception as error:
        # The library trips over a malformed file in many ways.
        raise NoClusterError(f"{paths} is not usable: {' '.join(str(error).split())}") from None
    named = (loader.current_context or {}).get("context", {}).get("namespace") if target else None
    return Credentials(configuration, named or "default")


def _any_exists(paths: str) -> bool:
    return any(Path(each).expanduser().exists() for each in paths.split(os.pathsep) if each)


def _current_context(paths: str) -> str | None:
    """kubectl takes the context of the first of several files. The library would take the last."""
    files = KubeConfigMerger(paths).config_files.values()
    return next(filter(None, (each.get("current-context") for each in files)), None)


def _in_cluster() -> Credentials | None:
    configuration = client.Configuration()
    try:
        config.load_incluster_config(configuration)
    except config.ConfigException:
        return None
    return Credentials(configuration, _SERVICE_ACCOUNT_NAMESPACE.read_text().strip())
