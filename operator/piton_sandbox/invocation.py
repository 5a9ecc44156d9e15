"""A container's command and environment, as a kubelet would resolve them."""

import re
from collections.abc import Mapping
from math import ceil

from piton_sandbox.admission import amount
from piton_sandbox.api import Json
from piton_sandbox.errors import SandboxError
from piton_sandbox.node_objects import CAPACITY
from piton_sandbox.pod_process import Invocation

ConfigMaps = Mapping[str, Json]  # of the pod's namespace, by name


class MissingConfigError(SandboxError):
    """The container cannot start yet."""


def invocation(
    pod: Json, container: Json, config_maps: ConfigMaps, mounts: Mapping[str, str]
) -> Invocation:
    """`mounts` says where on this machine each mount path really is."""
    env = environment(pod, container, config_maps)
    words = [*container["command"], *container.get("args", [])]
    return Invocation(
        [remounted(expanded(word, env), mounts) for word in words],
        {name: remounted(value, mounts) for name, value in env.items()},
        remounted(container.get("workingDir", ""), mounts),
    )


def environment(pod: Json, container: Json, config_maps: ConfigMaps) -> dict[str, str]:
    env: dict[str, str] = {}
    for source in container.get("envFrom", []):
        if "configMapRef" not in source:
            raise SandboxError("envFrom works with ConfigMaps only.")
        data = referenced(source["configMapRef"], config_maps).get("data", {})
        env |= {source.get("prefix", "") + key: value for key, value in data.items()}
    for variable in container.get("env", []):
        if "valueFrom" not in variable:
            env[variable["name"]] = expanded(variable.get("value", ""), env)
        elif (value := _value_from(variable, pod, container, config_maps)) is not None:
            env[variable["name"]] = value
    return env


def referenced(reference: Json, config_maps: ConfigMaps) -> Json:
    if reference["name"] not in config_maps and not reference.get("optional"):
        raise MissingConfigError(f"Waiting for ConfigMap {reference['name']}.")
    return config_maps.get(reference["name"], {})


def expanded(text: str, env: Mapping[str, str]) -> str:
    """`$$` is a dollar, and an unknown `$(NAME)` stays as it is."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[1] is None else env.get(m[1], m[0]), text
    )


def remounted(text: str, mounts: Mapping[str, str]) -> str:
    """Replace each mount path where it begins a path. The deepest mount wins."""
    real = {path.rstrip("/"): place for path, place in mounts.items() if path.rstrip("/")}
    if not real:
        return text
    paths = "|".join(map(re.escape, sorted(real, key=len, reverse=True)))
    return re.sub(rf"(?<![\w./-])(?:{paths})(?![\w.-])", lambda m: real[m[0]], text)


def _value_from(variable: Json, pod: Json, container: Json, config_maps: ConfigMaps) -> str | None:
    match variable["valueFrom"]:
        case {"fieldRef": {"fieldPath": path}}:
            return _field(pod, path)
        case {"resourceFieldRef": reference}:
            return _resource(container, reference)
        case {"configMapKeyRef": reference}:
            value = referenced(reference, config_maps).get("data", {}).get(reference["key"])
            if value is None and not reference.get("optional"):
                raise MissingConfigError(f"Waiting for {reference['key']} in {reference['name']}.")
            return None if value is None else str(value)
    raise SandboxError(f"{variable['name']} is from neither the downward API nor a ConfigMap.")


def _field(pod: Json, path: str) -> str:
    if keyed := re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", path):
        return str(pod["metadata"].get(keyed[1], {}).get(keyed[2], ""))
    section, _, name = path.partition(".")
    # With one address family, a list of addresses reads the same as its first.
    return str(pod[section].get(name.replace("IPs", "IP"), ""))


def _resource(container: Json, reference: Json) -> str:
    bound, _, resource = reference["resource"].partition(".")
    unset = CAPACITY.get(resource, "0") if bound == "limits" else "0"
    quantity = container.get("resources", {}).get(bound, {}).get(resource, unset)
    divisor = amount(resource, reference.get("divisor", "0")) or amount(resource, "1")
    return str(ceil(amount(resource, quantity) / divisor))
