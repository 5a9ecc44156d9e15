"""Rations the updates of waiting messages in a long queue.

One change alters the numbers in every waiting job's message, and each update takes a search and
three writes or more.
"""

import heapq
import math

from piton.api.base import Key

SHORT_QUEUE_GANGS, SHORT_QUEUE_PODS = 8, 256
"""The gangs of a queue that is no longer than this are all decided again after every change."""
GANGS_PER_GAP = 50


class Rewording:
    def __init__(self, gap_seconds: float) -> None:
        self._gap_seconds = gap_seconds
        self._changes = 0
        self._worded_after: dict[Key, int] = {}
        """For each waiting gang, the number of the last change that its message takes in."""
        self._pods: dict[Key, int] = {}
        self._granted: set[Key] = set()
        self._changes_at_turn = self._rewritten_in_turn = 0
        self._due_at = math.inf

    @property
    def is_rationed(self) -> bool:
        return len(self._pods) > SHORT_QUEUE_GANGS or sum(self._pods.values()) > SHORT_QUEUE_PODS

    def note_change(self, now: float) -> None:
        self._changes += 1
        if self.is_rationed:
            self._due_at = min(self._due_at, now + self._gap_seconds)

    def take_turn(self, now: float) -> list[Key]:
        """The gangs whose messages may now be updated: those that are furthest behind."""
        # On a quiet cluster whose messages prove to be right, the turns come ten times as fast.
        is_quiet = self._changes == self._changes_at_turn and not self._granted
        can_hurry = is_quiet and 2 * self._rewritten_in_turn < GANGS_PER_GAP
        if now < self._due_at - (0.9 * self._gap_seconds if can_hurry else 0):
            return []
        self._changes_at_turn, self._rewritten_in_turn = self._changes, 0
        behind = [(n, key) for key, n in self._worded_after.items() if n < self._changes]
        keys = [key for _, key in heapq.nsmallest(GANGS_PER_GAP, behind)]
        self._due_at = now + self._gap_seconds if len(behind) > len(keys) else math.inf
        self._granted.update(keys)
        return keys

    def must_wait(self, key: Key) -> bool:
        return self.is_rationed and key in self._worded_after and key not in self._granted

    def worded(self, key: Key, pods: int, *, is_rewritten: bool) -> None:
        self._rewritten_in_turn += is_rewritten
        self._worded_after[key], self._pods[key] = self._changes, pods
        self._granted.discard(key)

    def forget(self, key: Key) -> None:
        self._worded_after.pop(key, None)
        self._pods.pop(key, None)
        self._granted.discard(key)
