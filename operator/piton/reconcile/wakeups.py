"""Which gangs each change makes due. Cost should follow what changed, not how many gangs wait."""

from collections.abc import Set
from dataclasses import replace

from piton.api.base import Key
from piton.api.reasons import Reason
from piton.cluster.actions import Plan
from piton.cluster.cache.changes import Changes
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.memo import Memos
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.room import rooms_of
from piton.reconcile.parking import ParkedGangs
from piton.reconcile.phases.waiting import message_due_at
from piton.reconcile.rewording import Rewording
from piton.workloads.gang_info import GangInfo


class Wakeups:
    def __init__(self, cache: ClusterCache) -> None:
        self._cache = cache
        self.lasting = Memos()
        """For each cycle's snapshot."""
        self._wanting_room: set[Key] = set()
        """Woken by any change of capacity. Parked gangs are not among them."""
        self._recovering: set[Key] = set()
        self._parked = ParkedGangs()
        self._rewording = Rewording(cache.settings.publish_gap_seconds)
        self._room_changed = self._line_changed = False

    def woken_by(self, changes: Changes, now: float) -> set[Key]:
        """The gangs that the changes make due. `unparked` has the rest."""
        woken = changes.gangs | self.to_review() if changes.epoch else set(changes.gangs)
        rooms_of(self.lasting).note_changed(changes.nodes | changes.occupied)
        if changes.capacity:
            woken |= self._wanting_room
            self._rewording.note_change(now)
            self._room_changed = True
            self._line_changed |= changes.line
        # A gang that may preempt depends on every share, and not only on free room.
        any_change_counts = self._cache.settings.preemption or not self._rewording.is_rationed
        if changes.rules or (any_change_counts and (changes.capacity or changes.epoch)):
            woken.update(self._parked.gangs)
        return woken.union(self._rewording.take_turn(now))

    def urgent(self, woken: Set[Key], changes: Changes) -> set[Key]:
        """Those of the woken gangs that recover, or may have to."""
        return changes.at_risk | {key for key in self._recovering if key in woken}

    @property
    def may_unpark(self) -> bool:
        return self._room_changed and bool(self._parked.gangs)

    def unparked(self, now: float) -> set[Key]:
        """Call before a cycle, so that no other gang takes room ahead of these."""
        if not self.may_unpark:
            return set()
        snapshot = Snapshot(self._cache, now, lasting=self.lasting)
        woken = set(self._parked.that_may_start(snapshot))
        woken.update(self._parked.first_in_line(now) if self._line_changed else ())
        woken.update(self._parked.next_to_earmark(snapshot, line_changed=self._line_changed))
        self._room_changed = self._line_changed = False
        snapshot.close()
        return woken

    def to_review(self) -> set[Key]:
        """Every gang but those that are parked in a long queue."""
        gangs = every_gang(self._cache)
        return gangs - self._parked.gangs.keys() if self._rewording.is_rationed else gangs

    def after_plan(self, key: Key, plan: Plan) -> set[Key]:
        """The gangs that may have been waiting for the plan's binds to land."""
        # The seats of a plan that failed are free again, and no event says so.
        self._room_changed |= bool(plan.gang and plan.gang.claims)
        return self._wanting_room - {key} if plan.binds else set()

    def wants_room(self, key: Key) -> bool:
        return key in self._wanting_room or key in self._parked.gangs

    def stays_parked(self, snapshot: Snapshot, gang: GangInfo) -> bool:
        return gang.key in self._parked.gangs and self._parked.park(snapshot, gang)

    def deciding(self, snapshot: Snapshot, gang: GangInfo) -> None:
        """Tell the gang's decision, through the snapshot, which work it can leave out."""
        if self._leads_its_queue(gang):
            return
        if self._rewording.must_wait(gang.key):
            snapshot.muted.add(gang.key)
        if self._rewording.is_rationed and self._parked.park(snapshot, gang):
            snapshot.parked.add(gang.key)

    def decided(self, snapshot: Snapshot, gang: GangInfo, plan: Plan) -> None:
        key, status = gang.key, plan.gang or gang.status
        was_quiet = key in snapshot.muted or message_due_at(snapshot, gang.status)
        if not (status.waiting_since and status.is_unplaced):
            self._rewording.forget(key)
        elif status.published_at == snapshot.now or not was_quiet:
            self._rewording.worded(key, len(gang.pods), is_rewritten=bool(plan.stages))
        (self._recovering.add if status.is_recovering else self._recovering.discard)(key)
        self._parked.unpark(key)
        may_park = plan.wants_room and self._rewording.is_rationed
        after = replace(gang, status=status)
        is_parked = (
            may_park and not self._leads_its_queue(after) and self._parked.park(snapshot, after)
        )
        waits = plan.wants_room and not is_parked
        (self._wanting_room.add if waits else self._wanting_room.discard)(key)

    def _leads_its_queue(self, gang: GangInfo) -> bool:
        """In a fifo Queue, all the rest depend on whether such a gang could ever fit."""
        in_order = self._cache.rules_of(gang.group).in_strict_order
        return in_order and gang.status.reason != Reason.QUEUE_ORDER

    def count_afresh(self) -> None:
        """A safety net, in case a change of room was missed."""
        self.lasting.clear()
        self._room_changed = True

    def forget(self, key: Key) -> None:
        self._recovering.discard(key)
        self._wanting_room.discard(key)
        self._parked.unpark(key)
        self._rewording.forget(key)

    def cycle_ended(self) -> None:
        rooms_of(self.lasting).prune(self._parked.shapes)


def every_gang(cache: ClusterCache) -> set[Key]:
    """Those that have a group, and those whose pods wait for one."""
    return {group.meta.key for group in cache.groups} | cache.pods.groups()
