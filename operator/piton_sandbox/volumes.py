"""A pod's volumes, as directories of this machine."""

import base64
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from piton_sandbox.api import Json
from piton_sandbox.invocation import ConfigMaps, MissingConfigError, referenced

Files = Mapping[str, tuple[bytes, int]]  # path -> content, mode
CURRENT = "..data"


class Volumes:
    """A hostPath is the real path. Kinds that are not simulated are empty directories."""

    def __init__(self, directory: Path, spec: Json) -> None:
        self.directory = directory
        self._volumes = {volume["name"]: volume for volume in spec.get("volumes", [])}
        self._projected: dict[str, Files] = {}

    def mount(self, config_maps: ConfigMaps) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        for name, volume in self._volumes.items():
            place = self._place(name)
            host_type = volume.get("hostPath", {}).get("type")
            if "hostPath" not in volume or host_type == "DirectoryOrCreate":
                place.mkdir(parents=True, exist_ok=True)
            elif host_type == "FileOrCreate" and not place.exists():
                place.touch()
            if "configMap" in volume:
                self._project(name, config_maps)

    def refresh(self, config_maps: ConfigMaps) -> None:
        for name in self._projected:
            try:
                self._project(name, config_maps)
            except MissingConfigError:
                continue  # a running pod keeps what it last had

    def mounts(self, container: Json) -> dict[str, str]:
        return {
            mount["mountPath"]: str(self._place(mount["name"]) / mount.get("subPath", ""))
            for mount in container.get("volumeMounts", [])
        }

    def remove(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    def _place(self, name: str) -> Path:
        if host := self._volumes[name].get("hostPath"):
            return Path(host["path"])
        return self.directory / name

    def _project(self, name: str, config_maps: ConfigMaps) -> None:
        source = self._volumes[name]["configMap"]
        files = files_of(source, referenced(source, config_maps))
        if files != self._projected.get(name):
            swap_in(self._place(name), files)
            self._projected[name] = files


def files_of(source: Json, config_map: Json) -> Files:
    contents = {key: text.encode() for key, text in config_map.get("data", {}).items()}
    contents |= {k: base64.b64decode(v) for k, v in config_map.get("binaryData", {}).items()}
    files = {}
    for item in source.get("items") or [{"key": key, "path": key} for key in contents]:
        if item["key"] in contents:
            mode = item.get("mode", source.get("defaultMode", 0o644))
            files[item["path"]] = (contents[item["key"]], mode)
        elif not source.get("optional"):
            raise MissingConfigError(f"Waiting for {item['key']} in {source['name']}.")
    return files


def swap_in(directory: Path, files: Files) -> None:
    """As a kubelet does it: every name leads through one link, so all files change at once.

    Earlier versions stay until the pod goes, for a reader that has just followed the link.
    """
    version = Path(tempfile.mkdtemp(prefix="..", dir=directory))
    for path, (content, mode) in files.items():
        (version / path).parent.mkdir(parents=True, exist_ok=True)
        (version / path).write_bytes(content)
        (version / path).chmod(mode)
    link = directory / f"{CURRENT}_tmp"
    link.symlink_to(version.name)
    link.replace(directory / CURRENT)
    names = {entry.name for entry in version.iterdir()}
    linked = {entry.name for entry in directory.iterdir() if entry.is_symlink()} - {CURRENT}
    for name in names - linked:
        (directory / name).symlink_to(f"{CURRENT}/{name}")
    for name in linked - names:
        (directory / name).unlink()
