"""The `piton-sandbox` command."""

import functools
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from piton_sandbox import faults
from piton_sandbox.bootstrap import OPERATOR_NAMESPACE
from piton_sandbox.control import ask
from piton_sandbox.errors import SandboxError, require_extra, require_linux
from piton_sandbox.hardware import DEFAULT_KIND, KINDS, check_form, kind_named
from piton_sandbox.lifecycle import Ready, Request, supervised, take_down
from piton_sandbox.slices import checked_slicing
from piton_sandbox.tools import NEWEST, SERVERS
from piton_sandbox.workspace import Workspace

EXIT_INTERRUPTED = 130


def in_workspace(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--dir`, and turn its failures into one line."""

    @click.option(
        "--dir",
        "directory",
        type=click.Path(file_okay=False, path_type=Path),
        envvar="PITON_SANDBOX_DIR",
        show_envvar=True,
        help="Where the sandbox keeps its state. By default, a per-user directory.",
    )
    @functools.wraps(command)
    def wrapper(directory: Path | None, **options: Any) -> None:
        try:
            require_linux()
            require_extra()
            command(Workspace(directory or _default_directory()), **options)
        except (SandboxError, OSError) as error:
            raise click.ClickException(str(error)) from None

    return wrapper


def _default_directory() -> Path:
    import platformdirs

    return platformdirs.user_state_path("piton-sandbox")


@click.group()
def main() -> None:
    """A real Kubernetes control plane with simulated Ascend nodes."""


@main.command()
@click.option("--nodes", type=click.IntRange(min=0), default=4, show_default=True)
@click.option("--kind", default=DEFAULT_KIND, show_default=True, help=", ".join(KINDS))
@click.option("--super-pod-size", type=click.IntRange(min=1), help="Nodes in each super pod.")
@click.option("--switch-size", type=click.IntRange(min=1), help="Nodes under each ToR switch.")
@click.option("--slices", help="Share chips: soft, dynamic vNPUs, or a static size such as 2c.")
@click.option("--kubernetes", type=click.Choice(list(SERVERS)), default=NEWEST, show_default=True)
@click.option("--no-operator", is_flag=True, help="Leave `piton run` to you.")
@click.option("--clusterd", is_flag=True, help="Simulate ClusterD too.")
@click.option("--processes", is_flag=True, help="Really run pods' commands, as you, unconfined.")
@click.option("--foreground", is_flag=True, help="Stay until Ctrl-C, then take the sandbox down.")
@click.argument("settings", nargs=-1, metavar="[-- OPERATOR_FLAGS]")
@in_workspace
def up(
    workspace: Workspace,
    nodes: int,
    kind: str,
    super_pod_size: int | None,
    switch_size: int | None,
    slices: str | None,
    kubernetes: str,
    no_operator: bool,
    clusterd: bool,
    processes: bool,
    foreground: bool,
    settings: tuple[str, ...],
) -> None:
    """Start a sandbox. Flags after -- go to `piton run`."""
    if settings and no_operator:
        raise click.UsageError("--no-operator leaves nothing to give the flags after -- to.")
    checked_slicing(kind_named(kind), slices)
    check_form(kind_named(kind), in_super_pod=super_pod_size is not None)
    hardware = (super_pod_size, switch_size, slices)
    request = Request(
        nodes, kind, not no_operator, clusterd, processes, *hardware, settings, kubernetes
    )
    try:
        with supervised(workspace, request) as supervisor:
            ready = supervisor.wait_until_ready(functools.partial(click.echo, err=True))
            click.echo(_instructions(workspace, ready, kind_named(kind).physical_ids()[3]))
            if processes:
                click.echo(f"\nThe output of pods is in {workspace.logs / 'pods'}")
            if foreground:
                click.echo("Press Ctrl-C to take it down.")
                supervisor.wait()
            else:
                supervisor.detach()
    except KeyboardInterrupt:
        click.echo("\nThe sandbox is down.", err=True)
        raise SystemExit(EXIT_INTERRUPTED) from None


def _instructions(workspace: Workspace, ready: Ready, chip: int) -> str:
    exports = [
        f"KUBECONFIG={shlex.quote(str(workspace.kubeconfig))}",
        f"KUBECACHEDIR={shlex.quote(str(workspace.caches / 'kubectl'))}",
        f'PATH={shlex.quote(ready.tools)}:"$PATH"',
    ]
    if workspace.directory != _default_directory():
        exports.append(f"PITON_SANDBOX_DIR={shlex.quote(str(workspace.directory))}")
    if ready.operator_log:
        operator = ["The operator's log:", "", f"  tail -f {shlex.quote(ready.operator_log)}"]
    else:
        kubeconfig = shlex.quote(str(workspace.operator_kubeconfig))
        run = f"  KUBECONFIG={kubeconfig} PITON_NAMESPACE={OPERATOR_NAMESPACE} piton run"
        operator = ["To run the operator as its service account:", "", run]
    return "\n".join(
        [
            "The sandbox is ready. To use kubectl against it:",
            "",
            *(f"  export {export}" for export in exports),
            "",
            *operator,
            "",
            "Next:",
            "",
            "  kubectl get nodes",
            f"  piton-sandbox fault chip npu-0 {chip}",
            f"  piton-sandbox heal chip npu-0 {chip}",
            "  piton-sandbox down",
        ]
    )


@main.command()
@in_workspace
def down(workspace: Workspace) -> None:
    """End the sandbox and remove its files."""
    click.echo("The sandbox is down." if take_down(workspace) else "No sandbox is running.")


@main.group()
def fault() -> None:
    """Break a chip, a switch, a node or a machine."""


@fault.command("chip")
@click.argument("node")
@click.argument("chip", type=int)
@click.option(
    "--code",
    help=f"By default {faults.DEFAULT_CHIP_CODE}. With --network, {faults.DEFAULT_NETWORK_CODE}, "
    f"or {faults.DEFAULT_UBOE_CODE} on Ascend 950.",
)
@click.option(
    "--level", default="SeparateNPU", show_default=True, help=", ".join(faults.CHIP_LEVELS)
)
@click.option("--network", is_flag=True, help="Break the chip's network port instead.")
@click.option("--reset-ring", is_flag=True, help="Report a hot reset of the chip's whole ring.")
@click.option("--public", is_flag=True, help="Tell only ClusterD of the fault.")
@in_workspace
def fault_chip(
    workspace: Workspace,
    node: str,
    chip: int,
    code: str | None,
    level: str,
    network: bool,
    reset_ring: bool,
    public: bool,
) -> None:
    """Have the device plugin, or ClusterD, report a fault on one chip, by its physical id."""
    if public:
        if network or reset_ring:
            other = "--network" if network else "--reset-ring"
            raise SandboxError(f"Choose --public or {other}: a public fault is the chip's own.")
        ask(workspace, "public_fault", node=node, chip=chip, code=code, level=level)
        click.echo(f"ClusterD reports a {level} fault on chip {chip} of {node}.")
        return
    manner = {"network": network, "reset_ring": reset_ring}
    ask(workspace, "fault_chip", node=node, chip=chip, code=code, level=level, **manner)
    click.echo(f"Chip {chip} of {node} has a {level} {'network ' if network else ''}fault.")


@fault.command("node")
@click.argument("node")
@click.option("--code", default=faults.DEFAULT_NODE_CODE, show_default=True)
@click.option(
    "--level", default="SeparateFault", show_default=True, help=", ".join(faults.NODE_STATUS)
)
@in_workspace
def fault_node(workspace: Workspace, node: str, code: str, level: str) -> None:
    """Have NodeD report a fault of the server."""
    ask(workspace, "fault_node", node=node, code=code, level=level)
    click.echo(f"NodeD reports {node} as {faults.NODE_STATUS[level]}.")


@fault.command("switch")
@click.argument("node")
@click.option("--code", default=faults.DEFAULT_SWITCH_CODE, show_default=True)
@click.option(
    "--level", default="Separate", show_default=True, help=", ".join(faults.SWITCH_STATUS)
)
@in_workspace
def fault_switch(workspace: Workspace, node: str, code: str, level: str) -> None:
    """Have the device plugin report a fault of the node's interconnect switch."""
    ask(workspace, "fault_switch", node=node, code=code, level=level)
    click.echo(f"The switch of {node} is {faults.SWITCH_STATUS[level]}.")


@fault.command("silent")
@click.argument("node")
@click.option("--crash", is_flag=True, help="Its pods exit with code 1. This is the default.")
@click.option("--hang", is_flag=True, help="Its pods and their peers stop, but do not end.")
@click.option("--slow", is_flag=True, help="Its pods take three times as long.")
@in_workspace
def fault_silent(workspace: Workspace, node: str, **flags: bool) -> None:
    """Break every pod on a node, with no report of a fault."""
    how, *others = [how for how in faults.SILENT_FAULTS if flags[how]] or ["crash"]
    if others:
        raise SandboxError("Choose one of --crash, --hang and --slow.")
    ask(workspace, "fault_silent", node=node, how=how)
    click.echo(f"Pods on {node} {'are slow' if how == 'slow' else how}, and nothing reports it.")


@fault.command("machine")
@click.argument("node")
@in_workspace
def fault_machine(workspace: Workspace, node: str) -> None:
    """Cut a machine's power."""
    ask(workspace, "kill_machine", node=node)
    click.echo(f"{node} is dead.")


@main.group()
def heal() -> None:
    """Undo a fault."""


@heal.command("chip")
@click.argument("node")
@click.argument("chip", type=int)
@in_workspace
def heal_chip(workspace: Workspace, node: str, chip: int) -> None:
    """Clear every fault of one chip."""
    ask(workspace, "heal", node=node, chip=chip)
    click.echo(f"Chip {chip} of {node} is healthy.")


@heal.command("node")
@click.argument("node")
@in_workspace
def heal_node(workspace: Workspace, node: str) -> None:
    """Clear every fault on a node, and boot it if it is dead."""
    ask(workspace, "heal", node=node)
    click.echo(f"{node} is healthy.")


@heal.command("machine")
@click.argument("node")
@in_workspace
def heal_machine(workspace: Workspace, node: str) -> None:
    """Boot a dead machine. Its other faults stay."""
    ask(workspace, "revive_machine", node=node)
    click.echo(f"{node} is running.")
