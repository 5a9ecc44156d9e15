"""What a serving controller's pod says about its instance: one copy of a model."""

from typing import NamedTuple


class Instance(NamedTuple):
    service: str
    """The same for all instances that can take each other's place, over all revisions."""
    name: str = ""
    """Names the rank table. Empty for an instance of one pod."""
    rank: int | None = None
    """None leaves it to the usual rules."""
    size: int | None = None
    """How many pods start together, if they say."""
    group: str = ""
    """The PodGroup for its pods if they name none. Empty for that of their owner."""
    is_one_pod: bool = False
    """The other pods of its group are other instances."""
    restarts_whole: bool = False
    """If its controller made its PodGroup, it answers the loss of one pod by deleting them all."""
    has_leader: bool = False
    """Its controller makes the other pods only after rank 0, and perhaps only once that runs."""
    leader_goes_first: bool = False
    """They are made only once the leader is bound."""
