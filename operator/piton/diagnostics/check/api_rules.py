"""The API server's commonest rules for names, labels and pods, beyond those of the schema."""

import re
from collections.abc import Iterator, Mapping, Sequence

from piton.api.base import Json
from piton.api.codes import Code
from piton.api.core import Resources
from piton.api.paths import Path, Remark
from piton.api.reasons import Reason
from piton.cluster.wording import choose_from, nearest, quoted
from piton.diagnostics.check.shape import without_nulls
from piton.workloads.parsing import parse_around_errors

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
# This has the length of the suffix that the API server adds to a generateName.
_SUFFIX = "xxxxx"

_Items = list[tuple[Json, Path]]


def bad_name(name: str, path: Path, *, dots: bool = False) -> Iterator[Remark]:
    if not (_DNS_SUBDOMAIN if dots else _DNS_LABEL).fullmatch(name):
        rule = 'Use at most 63 lower-case letters, digits and "-", with no "-" at either end.'
        text = f"{quoted(name)} is not a name that Kubernetes takes. {rule}"
        yield Remark(path, text, Reason.INVALID_NAME)


def name_of(written: Json) -> str:
    meta = written.get("metadata")
    meta = meta if isinstance(meta, dict) else {}
    stem = meta.get("generateName")
    return str(meta.get("name") or (f"{stem}{_SUFFIX}" if stem else ""))


def identity(written: Json) -> Json:
    """The part of its metadata that the operator reads."""
    meta = written.get("metadata")
    meta = meta if isinstance(meta, dict) else {}
    keys = {field: meta.get(field) or {} for field in ("labels", "annotations")}
    return {"name": name_of(written), "namespace": meta.get("namespace") or "", **keys}


def bad_metadata(written: Json) -> Iterator[Remark]:
    meta, path = written.get("metadata") or {}, ("metadata", "name")
    if name := name_of(written):
        yield from bad_name(name, path, dots=True)
    else:
        yield Remark(path, "metadata lacks name. Add it.", Code.MISSING_FIELD)
    if meta.get("namespace"):
        yield from bad_name(meta["namespace"], ("metadata", "namespace"))
    yield from bad_keys(meta, ("metadata",))


def _bad_labels(labels: Mapping[str, str | None] | None, path: Path) -> Iterator[Remark]:
    for key, value in (labels or {}).items():
        where = (*path, key)
        yield from _bad_key(key, where)
        if value and not _QUALIFIED.fullmatch(value):
            text = f"{quoted(value)} cannot be a label's value. {_QUALIFIED_RULE}"
            yield Remark(where, text, Code.INVALID_LABEL)


def bad_keys(metadata: Json, path: Path) -> Iterator[Remark]:
    yield from _bad_labels(metadata.get("labels"), (*path, "labels"))
    for key in metadata.get("annotations") or ():
        yield from _bad_key(key.lower(), (*path, "annotations", key))


def _bad_key(key: str, path: Path) -> Iterator[Remark]:
    prefix, slash, name = key.rpartition("/")
    if not _QUALIFIED.fullmatch(name):
        yield Remark(path, f"{quoted(key)} cannot be a key. {_QUALIFIED_RULE}", Code.INVALID_LABEL)
    elif slash and not _DNS_SUBDOMAIN.fullmatch(prefix):
        fix = "Put a lower-case domain before the slash."
        yield Remark(path, f"{quoted(key)} cannot be a key. {fix}", Code.INVALID_LABEL)


def _refused(path: Path, problem: str) -> Remark:
    return Remark(path, problem, Reason.INVALID_POD_TEMPLATE)


def bad_pod_spec(spec: Json, path: Path, claims: Sequence[str] = ()) -> Iterator[Remark]:
    """`claims` name the volumes that the pod's controller adds."""
    volumes = _items(spec, "volumes", path, "name")
    containers = _items(spec, "containers", path, "name")
    containers += _items(spec, "initContainers", path, "name")
    # A volume without a name may be the one that a mount means.
    all_named = len(volumes) == len(spec.get("volumes") or ())
    mountable = [*(volume["name"] for volume, _ in volumes), *claims] if all_named else None
    yield from _bad_labels(spec.get("nodeSelector"), (*path, "nodeSelector"))
    tolerations = _items(spec, "tolerations", path)
    constraints = _items(spec, "topologySpreadConstraints", path)
    for item, where in [(spec, path), *containers, *tolerations, *constraints]:
        yield from _bad_choices(item, where)
    for toleration, where in tolerations:
        exists = toleration.get("operator") == "Exists"
        if exists and toleration.get("value"):
            yield _refused((*where, "value"), "A toleration with Exists takes no value. Remove it.")
        elif not exists and not toleration.get("key"):
            yield _refused(where, "A toleration without a key needs operator: Exists.")
    for item, where in volumes + containers:
        yield from bad_name(item["name"], (*where, "name"))
    yield from _duplicates(volumes, "name")
    yield from _duplicates(containers, "name")
    for volume, where in volumes:
        yield from _bad_choices(volume.get("hostPath") or {}, (*where, "hostPath"))
        if len(without_nulls(volume)) > 2:
            yield _refused(where, f"Volume {volume['name']} has several sources. Keep one.")
    for container, where in containers:
        if not container.get("image"):
            name = container["name"]
            yield _refused((*where, "image"), f"Container {name} has no image. Name one.")
        yield from _mounts(container, where, mountable)
        yield from _ports(container, where, on_host=bool(spec.get("hostNetwork")))
        yield from _resources(container.get("resources") or {}, (*where, "resources"))
        for variable, at in _items(container, "env", where, "name"):
            if variable.get("value") and variable.get("valueFrom"):
                yield _refused(
                    at, f"Variable {variable['name']} has value and valueFrom. Keep one."
                )


def _items(owner: Json, field: str, path: Path, needed: str = "") -> _Items:
    """An item that lacks the `needed` field has had its error."""
    items = enumerate(owner.get(field) or ())
    return [(item, (*path, field, n)) for n, item in items if not needed or needed in item]


def _bad_choices(item: Json, path: Path) -> Iterator[Remark]:
    for field, legal in _CHOICES.items():
        if (value := item.get(field)) and value not in legal:
            yield _refused(
                (*path, field), f"{field} is {quoted(value)}. {choose_from(value, legal)}"
            )


def _duplicates(items: _Items, field: str) -> Iterator[Remark]:
    seen: set[str | None] = set()
    for item, path in items:
        if (value := item.get(field)) and value in seen:
            yield _refused((*path, field), f"{field} {quoted(value)} is used twice. Change one.")
        seen.add(value)


def _mounts(container: Json, path: Path, volumes: list[str] | None) -> Iterator[Remark]:
    mounts = _items(container, "volumeMounts", path, "name")
    yield from _duplicates(mounts, "mountPath")
    for mount, where in mounts:
        if volumes is not None and mount["name"] not in volumes:
            near = nearest(mount["name"], volumes)
            fix = f"Did you mean {near}?" if near else "Add it under volumes."
            yield _refused((*where, "name"), f"There is no volume {quoted(mount['name'])}. {fix}")


def _ports(container: Json, path: Path, *, on_host: bool) -> Iterator[Remark]:
    ports = _items(container, "ports", path, "containerPort")
    yield from _duplicates(ports, "name")
    for port, where in ports:
        yield from _bad_choices(port, where)
        number = port["containerPort"]
        if number not in _PORTS:
            yield _refused((*where, "containerPort"), f"containerPort is {number}. Use 1 to 65535.")
        elif on_host and (port.get("hostPort") or number) != number:
            yield _refused(
                (*where, "hostPort"), f"Under hostNetwork, hostPort must be {number} too."
            )
        if port.get("name") and not _PORT_NAME.fullmatch(port["name"]):
            rule = 'Use at most 15 lower-case letters, digits and "-".'
            yield _refused((*where, "name"), f"{quoted(port['name'])} cannot name a port. {rule}")


def _resources(written: Json, path: Path) -> Iterator[Remark]:
    resources, _, errors = parse_around_errors(
        Resources, written, path, Reason.INVALID_POD_TEMPLATE
    )
    yield from errors
    if errors or not resources:
        return
    for name, amount in resources.effective.items():
        where = (*path, "requests" if name in resources.requests else "limits", name)
        if "/" not in name and name not in _NATIVE_RESOURCES and not name.startswith("hugepages-"):
            fix = choose_from(name, _NATIVE_RESOURCES)
            yield _refused(where, f"There is no resource {quoted(name)}. {fix}")
        elif amount > resources.limits.get(name, amount):
            yield _refused(where, f"The request for {name} is above its limit. Lower it.")
        elif "/" in name and amount != resources.limits.get(name):
            yield _refused(where, f"The request for {name} needs a limit of the same amount.")
