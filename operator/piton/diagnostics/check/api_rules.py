"""The API server's commonest rules for names, labels and pods, beyond those of the schema."""

import re
from collections.abc import Iterator, Mapping

from piton.api.base import Json
from piton.api.core import Resources
from piton.api.paths import Path, Remark
from piton.cluster.wording import choose_from, nearest, quoted
from piton.diagnostics.check.shape import without_nulls

_WORD = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = re.compile(rf"(?=.{{1,63}}\Z){_WORD}")
_DNS_SUBDOMAIN = re.compile(rf"(?=.{{1,253}}\Z){_WORD}(\.{_WORD})*")
_QUALIFIED = re.compile(r"(?=.{1,63}\Z)[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?", re.ASCII)
_QUALIFIED_RULE = (
    'Use at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end.'
)
_PATH_TYPES = (
    "Directory",
    "DirectoryOrCreate",
    "File",
    "FileOrCreate",
    "Socket",
    "CharDevice",
    "BlockDevice",
)
_CHOICES = {
    "dnsPolicy": ("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"),
    "imagePullPolicy": ("Always", "IfNotPresent", "Never"),
    "terminationMessagePolicy": ("File", "FallbackToLogsOnError"),
    "protocol": ("TCP", "UDP", "SCTP"),
    "operator": ("Equal", "Exists", "Gt", "Lt"),
    "effect": ("NoSchedule", "PreferNoSchedule", "NoExecute"),
    "whenUnsatisfiable": ("DoNotSchedule", "ScheduleAnyway"),
    "type": _PATH_TYPES,
}
_NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_PORT_NAME = re.compile(r"(?=.{1,15}\Z)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*")
_PORTS = range(1, 65536)

_Items = list[tuple[Json, Path]]


def bad_name(name: str, path: Path, *, dots: bool = False) -> Iterator[Remark]:
    if not (_DNS_SUBDOMAIN if dots else _DNS_LABEL).fullmatch(name):
        rule = 'Use at most 63 lower-case letters, digits and "-", with no "-" at either end.'
        yield Remark(path, f"{quoted(name)} is not a name that Kubernetes takes. {rule}")


def _bad_labels(labels: Mapping[str, str | None] | None, path: Path) -> Iterator[Remark]:
    for key, value in (labels or {}).items():
        where = (*path, key)
        yield from _bad_key(key, where)
        if value and not _QUALIFIED.fullmatch(value):
            yield Remark(where, f"{quoted(value)} cannot be a label's value. {_QUALIFIED_RULE}")


def bad_keys(metadata: Json, path: Path) -> Iterator[Remark]:
    yield from _bad_labels(metadata.get("labels"), (*path, "labels"))
    for key in metadata.get("annotations") or ():
        yield from _bad_key(key.lower(), (*path, "annotations", key))


def _bad_key(key: str, path: Path) -> Iterator[Remark]:
    prefix, slash, name = key.rpartition("/")
    if not _QUALIFIED.fullmatch(name):
        yield Remark(path, f"{quoted(key)} cannot be a key. {_QUALIFIED_RULE}")
    elif slash and not _DNS_SUBDOMAIN.fullmatch(prefix):
        fix = "Put a lower-case domain before the slash."
        yield Remark(path, f"{quoted(key)} cannot be a key. {fix}")


def bad_pod_spec(spec: Json, path: Path) -> Iterator[Remark]:
    volumes = _items(spec, "volumes", path)
    containers = _items(spec, "containers", path) + _items(spec, "initContainers", path)
    yield from _bad_labels(spec.get("nodeSelector"), (*path, "nodeSelector"))
    tolerations = _items(spec, "tolerations", path)
    constraints = _items(spec, "topologySpreadConstraints", path)
    for item, where in [(spec, path), *containers, *tolerations, *constraints]:
        yield from _bad_choices(item, where)
    for toleration, where in tolerations:
        exists = toleration.get("operator") == "Exists"
        if exists and toleration.get("value"):
            yield Remark((*where, "value"), "A toleration with Exists takes no value. Remove it.")
        elif not exists and not toleration.get("key"):
            yield Remark(where, "A toleration without a key needs operator: Exists.")
    for item, where in volumes + containers:
        yield from bad_name(item["name"], (*where, "name"))
    yield from _duplicates(volumes, "name")
    yield from _duplicates(containers, "name")
    for volume, where in volumes:
        yield from _bad_choices(volume.get("hostPath") or {}, (*where, "hostPath"))
        if len(without_nulls(volume)) > 2:
            yield Remark(where, f"Volume {volume['name']} has several sources. Keep one.")
    for container, where in containers:
        if not container.get("image"):
            name = container["name"]
            yield Remark((*where, "image"), f"Container {name} has no image. Name one.")
        yield from _mounts(container, where, [volume["name"] for volume, _ in volumes])
        yield from _ports(container, where, on_host=bool(spec.get("hostNetwork")))
        yield from _resources(container.get("resources") or {}, (*where, "resources"))
        for variable, at in _items(container, "env", where):
            if variable.get("value") and variable.get("valueFrom"):
                yield Remark(at, f"Variable {variable['name']} has value and valueFrom. Keep one.")


def _items(owner: Json, field: str, path: Path) -> _Items:
    return [(item, (*path, field, index)) for index, item in enumerate(owner.get(field) or ())]


def _bad_choices(item: Json, path: Path) -> Iterator[Remark]:
    for field, legal in _CHOICES.items():
        if (value := item.get(field)) and value not in legal:
            yield Remark((*path, field), f"{field} is {quoted(value)}. {choose_from(value, legal)}")


def _duplicates(items: _Items, field: str) -> Iterator[Remark]:
    seen: set[str | None] = set()
    for item, path in items:
        if (value := item.get(field)) and value in seen:
            yield Remark((*path, field), f"{field} {quoted(value)} is used twice. Change one.")
        seen.add(value)


def _mounts(container: Json, path: Path, volumes: list[str]) -> Iterator[Remark]:
    mounts = _items(container, "volumeMounts", path)
    yield from _duplicates(mounts, "mountPath")
    for mount, where in mounts:
        if mount["name"] not in volumes:
            near = nearest(mount["name"], volumes)
            fix = f"Did you mean {near}?" if near else "Add it under volumes."
            yield Remark((*where, "name"), f"There is no volume {quoted(mount['name'])}. {fix}")


def _ports(container: Json, path: Path, *, on_host: bool) -> Iterator[Remark]:
    ports = _items(container, "ports", path)
    yield from _duplicates(ports, "name")
    for port, where in ports:
        yield from _bad_choices(port, where)
        number = port["containerPort"]
        if number not in _PORTS:
            yield Remark((*where, "containerPort"), f"containerPort is {number}. Use 1 to 65535.")
        elif on_host and (port.get("hostPort") or number) != number:
            yield Remark((*where, "hostPort"), f"Under hostNetwork, hostPort must be {number} too.")
        if port.get("name") and not _PORT_NAME.fullmatch(port["name"]):
            rule = 'Use at most 15 lower-case letters, digits and "-".'
            yield Remark((*where, "name"), f"{quoted(port['name'])} cannot name a port. {rule}")


def _resources(written: Json, path: Path) -> Iterator[Remark]:
    resources = Resources.model_validate(written)
    for name, amount in resources.effective.items():
        where = (*path, "requests" if name in resources.requests else "limits", name)
        if "/" not in name and name not in _NATIVE_RESOURCES and not name.startswith("hugepages-"):
            fix = choose_from(name, _NATIVE_RESOURCES)
            yield Remark(where, f"There is no resource {quoted(name)}. {fix}")
        elif amount > resources.limits.get(name, amount):
            yield Remark(where, f"The request for {name} is above its limit. Lower it.")
        elif "/" in name and amount != resources.limits.get(name):
            yield Remark(where, f"The request for {name} needs a limit of the same amount.")
