"""Every change in the cluster moves the numbers in every wait. They are rewritten only so often."""

from piton.api.gang import GangStatus
from piton.cluster.snapshot.snapshot import Ledger


def refresh_at(ledger: Ledger, status: GangStatus) -> float | None:
    """When the numbers may next be rewritten, or None if they may be now."""
    if status.published_at is None:
        return None
    due = status.published_at + ledger.view.settings.publish_gap_seconds
    return due if due > ledger.now else None
