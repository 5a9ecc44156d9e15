"""What `piton release` does for a node that is out, a suspect, or closed for a check."""

from piton.api.node_check import CheckResult
from piton.cluster.health import standing
from piton.cluster.objects.node import Node
from piton.diagnostics.visible_cluster import VisibleCluster
from piton.node_check.availability import can_be_paired

_NO_TEMPLATE = "setting nodeCheckTemplate is not set"
_CHECKED = "it stays closed until a new check ends, and is out again if it fails that"


def node_release(
    visible: VisibleCluster, node: Node, *, force: bool
) -> tuple[CheckResult, str] | None:
    """What to store and what to say, or None if there is nothing to release it from."""
    settings, is_guess = visible.cache.settings, bool(visible.settings_caveat)
    # A node that nobody checks would stay due, and close when checks are turned on.
    may_check = bool(settings.node_check_template or is_guess) and can_be_paired(node)
    # Our clock may be behind the operator's.
    now = max([visible.now, *(each.time for each in node.record)])
    result = standing.released(node, now, checks_again=may_check and not force)
    if standing.is_out(node):
        was = standing.OUT
    elif force and (node.check.due or standing.awaits_check(node, settings)):
        was = "closed for a check"
    elif standing.is_suspect(node.record, node, settings, now):
        said = "Its points are forgotten, so it is no longer used last."
        return result, f"Released {node.name}, which was a suspect. {said}"
    else:
        return None
    if force:
        then = "It goes back in use without a check"
    elif not may_check:
        why = _NO_TEMPLATE if can_be_paired(node) else "its chips have no network"
        then = f"It goes back in use without a check, as {why}"
    elif settings.node_check_template:
        then = _CHECKED.capitalize()
    else:
        then = f"If setting nodeCheckTemplate is set, {_CHECKED}"
    return result, f"Released {node.name}, which was {was}. {then}."
