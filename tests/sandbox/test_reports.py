import hashlib
import json
from dataclasses import replace

import pytest

from piton_sandbox import reports
from piton_sandbox.faults import ChipFault
from piton_sandbox.hardware import Kind
from piton_sandbox.machine import Machine
from piton_sandbox.pod import Pod

CHIPS = "huawei.com/Ascend910"


def machine(*faults: ChipFault) -> Machine:
    """Four chips, of which chip 0 is in use."""
    pod = Pod({"metadata": {"annotations": {"huawei.com/AscendReal": "Ascend910-0"}}})
    return Machine("n1", Kind("four", 4, "", "", ""), 0, {"uid": pod}, chip_faults=list(faults))


def fault(chip: int, level: str, *, network: bool = False, code: str = "80AA0001") -> ChipFault:
    return ChipFault(chip, network, code, level, 1_700_000_000_000)


def test_device_check_code_matches_the_known_vector() -> None:
    data = reports.device_info(machine(fault(3, "SeparateNPU")), 1_700_000_001)
    assert json.loads(data["DeviceInfoCfg"])["CheckCode"] == (
        "5ab8f9d5a2569d04ac4d6fe0233e8d26d88a2ae24a1467a6a87aa29a5fbaf7a6"
    )


def test_node_check_code_matches_the_known_vector() -> None:
    assert json.loads(reports.node_info({"0300AA01": "SeparateFault"}))["CheckCode"] == (
        "8eddf67b80fef97bd670909ae76bd86267d92d3b87c09d896026d6b05bfb7b9c"
    )


def test_check_codes_escape_as_go_does() -> None:
    as_go_writes_it = '"\\u003c\\u003e\\u0026\\u2028/é"'.encode()
    assert reports.check_code("<>&\u2028/é") == hashlib.sha256(as_go_writes_it).hexdigest()


# (chip, level, network) -> (unhealthy, network-unhealthy)
LEVELS = {
    "harmless": (fault(1, "NotHandleFault"), False, False),
    "sub-healthy still works": (fault(1, "SubHealthFault"), False, False),
    "restart request": (fault(0, "RestartRequest"), True, False),
    "restart business": (fault(0, "RestartBusiness"), True, False),
    "reset when idle": (fault(0, "FreeRestartNPU"), True, False),
    "reset now": (fault(0, "RestartNPU"), True, False),
    "pre-separate spares a busy chip": (fault(0, "PreSeparateNPU"), False, False),
    "pre-separate takes an idle chip": (fault(1, "PreSeparateNPU"), True, False),
    "separate": (fault(0, "SeparateNPU"), True, False),
    "manual": (fault(1, "ManuallySeparateNPU"), True, False),
    "harmless port": (fault(1, "NotHandleFault", network=True), False, False),
    "sub-healthy port": (fault(1, "SubHealthFault", network=True), False, True),
    "broken port leaves the chip healthy": (fault(1, "SeparateNPU", network=True), False, True),
}


@pytest.mark.parametrize(("given", "unhealthy", "cut_off"), LEVELS.values(), ids=LEVELS)
def test_levels_decide_the_lists(given: ChipFault, unhealthy: bool, cut_off: bool) -> None:
    lists = reports.device_list(machine(given))
    name = f"Ascend910-{given.chip}"
    assert lists[f"{CHIPS}-Unhealthy"] == (name if unhealthy else "")
    assert lists[f"{CHIPS}-NetworkUnhealthy"] == (name if cut_off else "")
    assert (name in lists[CHIPS]) == (given.chip != 0 and not unhealthy)


def test_an_isolated_port_leaves_its_chip_healthy_and_free() -> None:
    server = machine(fault(1, "ManuallySeparateNPU", network=True))
    lists = reports.device_list(server)
    [entry] = json.loads(lists[f"{CHIPS}-Fault"])
    assert (entry["fault_handling"], "Ascend910-1" in lists[CHIPS]) == ("PreSeparateNPU", True)
    assert reports.device_info(server, 0)["ManuallySeparateNPU"] == "Ascend910-1"


def test_a_ring_that_is_being_reset_is_unhealthy_and_one_chip_has_a_code() -> None:
    lists = reports.device_list(machine(replace(fault(2, "RestartNPU"), resets_ring=True)))
    ring = "Ascend910-0,Ascend910-1,Ascend910-2,Ascend910-3"
    assert {lists[f"{CHIPS}-{k}"] for k in ("Unhealthy", "NetworkUnhealthy", "Recovering")} == {
        ring
    }
    entries = json.loads(lists[f"{CHIPS}-Fault"])
    with_code = [each["npu_name"] for each in entries if each["fault_code"]]
    assert (len(entries), with_code) == (8, ["Ascend910-2"])


def test_a_chip_has_one_entry_at_its_worst_level() -> None:
    both = machine(fault(1, "ManuallySeparateNPU", code="A1"), fault(1, "RestartNPU", code="B2"))
    [entry] = json.loads(reports.device_list(both)[f"{CHIPS}-Fault"])
    assert (entry["fault_code"], entry["fault_handling"]) == ("A1,B2", "ManuallySeparateNPU")
    assert reports.device_info(both, 0)["ManuallySeparateNPU"] == "Ascend910-1"
