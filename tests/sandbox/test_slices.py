"""Which vNPUs the device plugin cuts, with no cluster."""

import pytest

from piton_sandbox import SandboxError
from piton_sandbox.device_plugin import AllocateError, mount_cores
from piton_sandbox.hardware import KINDS
from piton_sandbox.machine import Machine
from piton_sandbox.pod import Pod, Stage
from piton_sandbox.slices import checked_slicing, parse_order, physical_name


def mount(machine: Machine, annotation: str) -> Pod:
    pod = machine.pods[str(len(machine.pods))] = Pod({}, Stage.RUNNING)
    order = parse_order(annotation, machine.kind)
    assert order
    mount_cores(machine, pod, order)
    return pod


def serving(kind: str, annotations: list[str]) -> Machine:
    machine = Machine("n", KINDS[kind], 0, {}, slicing="dynamic")
    for annotation in annotations:
        mount(machine, annotation)
    return machine


FITS = {
    "the first": ("310p", [], "3-vir02", "Ascend310P-2c-100-3_0"),
    "the next group": ("310p", ["3-vir02"], "3-vir04_3c", "Ascend310P-4c.3cpu-101-3_1"),
    "single cores pair up": ("310p", ["3-vir01"], "3-vir01", "Ascend310P-1c-101-3_0"),
    "another chip": ("310p", ["2-vir04"], "3-vir04", "Ascend310P-4c-101-3_0"),
    "no DVPP beside all of it": (
        "310p",
        ["0-vir04_4c_dvpp"],
        "0-vir04_3c_ndvpp",
        "Ascend310P-4c.3cpu.ndvpp-101-0_1",
    ),
    "a 910B": ("module-910b-8", [], "1-vir05_1c_16g", "Ascend910-5c.1cpu.16g-100-1_0"),
}


@pytest.mark.parametrize(("kind", "before", "asked", "want"), FITS.values(), ids=FITS)
def test_slices_that_fit(kind: str, before: list[str], asked: str, want: str) -> None:
    [cut] = mount(serving(kind, before), asked).slices
    assert cut.name == want
    assert physical_name(want) == KINDS[kind].chip_name(int(asked[0]))


REFUSALS = {
    "cores": (["0-vir04_3c"] * 2, "0-vir01", "NPUSegmentFailed.*AI cores"),
    "CPUs": (["0-vir04"], "0-vir04", "NPUSegmentFailed.*AI CPUs"),
    "all of a shared DVPP": (["0-vir01"], "0-vir04_4c_dvpp", "NPUSegmentFailed.*DVPP"),
    "a share of a taken DVPP": (["0-vir04_4c_dvpp"], "0-vir01", "NPUSegmentFailed.*DVPP"),
    "another model's template": ([], "0-vir05_1c_16g", "NPUSegmentFailed.*no such template"),
    "no such chip": ([], "8-vir01", "NPUSegmentFailed.*unknown"),
    "a slice of a chip held whole": (["0,1"], "1-vir01", "NPUSegmentFailed.*held whole"),
    "the whole of a sliced chip": (["1-vir01"], "0,1", "NoNPUResource.*: Ascend310P-1$"),
}


@pytest.mark.parametrize(("before", "asked", "words"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(before: list[str], asked: str, words: str) -> None:
    machine = serving("310p", before)
    with pytest.raises(AllocateError, match=words):
        mount(machine, asked)


def test_scattered_cores_do_not_make_a_large_slice() -> None:
    machine = serving("310p", ["0-vir01"] * 6)
    for uid in "024":
        machine.pods[uid].stage = Stage.ENDED
    with pytest.raises(AllocateError, match="core groups"):
        mount(machine, "0-vir04_3c")


@pytest.mark.parametrize(
    ("kind", "slices", "words"),
    [
        ("310", "dynamic", "310p"),
        ("310p", "3c", "2c"),
        ("module-910b-8", "2c", "from: dynamic, 5c"),
        ("310p-duo", "dynamic", "from: 1c"),
    ],
)
def test_bad_slicing_names_the_choices(kind: str, slices: str, words: str) -> None:
    with pytest.raises(SandboxError, match=words):
        checked_slicing(KINDS[kind], slices)
