"""Soft sharing: a unit of the resource is one per cent of a chip, and pods carry their quotas."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

SOFT = "soft"
SHARES = 100
ENABLE_LABEL = "huawei.com/scheduler.chip1softsharedev.enable"
CORE_QUOTA = "huawei.com/scheduler.softShareDev.aicoreQuota"
MEMORY_QUOTA = "huawei.com/scheduler.softShareDev.hbmQuota"
POLICY = "huawei.com/scheduler.softShareDev.policy"
POLICIES = ("fixed-share", "elastic", "best-effort")


def quota(annotations: Mapping[str, str], key: str) -> int | None:
    text = annotations.get(key, "")
    return int(text) if re.fullmatch("[+-]?[0-9]{1,18}", text) else None


def full_chips(claims: Iterable[tuple[str, Mapping[str, str]]], memory_mib: int) -> set[str]:
    """The names of the chips with no room left. A claim is a chip's name and a pod's annotations.

    A pod that lacks one of the three annotations takes no room.
    """
    cores: Counter[str] = Counter()
    memory: Counter[str] = Counter()
    for name, annotations in claims:
        percent, mib = quota(annotations, CORE_QUOTA), quota(annotations, MEMORY_QUOTA)
        if percent is not None and mib is not None and annotations.get(POLICY) in POLICIES:
            cores[name] += percent
            memory[name] += mib
    return {name for name in cores if cores[name] >= SHARES or memory[name] >= memory_mib}
