"""The codes of the errors and warnings about a manifest. They are stable API; messages are not.

What fails a live job, or keeps it waiting, has that job's `Reason` as its code instead.
docs/reference.md is generated from the comments and docstrings here.
"""

from enum import StrEnum


class Code(StrEnum):
    # Errors for which kubectl or the API server refuses an object
    UNREADABLE = "Unreadable"
    """The file is missing, empty, too large, or not YAML."""
    INVALID_KIND = "InvalidKind"
    """`apiVersion` or `kind` is missing or misspelt."""
    UNKNOWN_FIELD = "UnknownField"
    """A field is misspelt, or indented wrongly."""
    MISSING_FIELD = "MissingField"
    """A required field is missing."""
    WRONG_TYPE = "WrongType"
    """A value has the wrong type, such as an unquoted `on` in a label."""
    INVALID_LABEL = "InvalidLabel"
    """Kubernetes does not take this label, or this annotation's key."""
    SELECTOR_MISMATCH = "SelectorMismatch"
    """A workload's `selector` does not select its own pods."""

    # Warnings
    INVALID_VALUE = "InvalidValue"
    """A value is misspelt or out of range. The message says what counts instead."""
    UNKNOWN_KEY = "UnknownKey"
    """A label or an annotation is misspelt, or stands where Piton does not read it."""
    NO_EFFECT = "NoEffect"
    """A setting does nothing here, or nothing without another."""
    CONFLICTING_SETTINGS = "ConflictingSettings"
    """A setting loses to another."""
    OTHER_JOBS_NAME = "OtherJobsName"
    """A ConfigMap or an anti-affinity names another job, as in a copied manifest."""
    OTHER_CHIP_FAMILY = "OtherChipFamily"
    """The pods select nodes of one chip family, and ask for chips of another."""
    RANK_TABLE_OVERFLOW = "RankTableOverflow"
    """The pods mount a ConfigMap that an Ascend 950 job of this size would overflow."""
    UNKNOWN_RESOURCE = "UnknownResource"
    """A Queue names a resource that no pod gets, such as a chip's name in the wrong case."""
    UNSUPPORTED_FIELD = "UnsupportedField"
    """A Queue has a field of Volcano's that Piton does not support."""
    GUARANTEE_TOO_LARGE = "GuaranteeTooLarge"
    """A Queue's guarantee is cut or ignored, as the cluster or a parent's cap is too small."""
    PARENT_NOT_FOUND = "ParentNotFound"
    """A Queue's parent does not exist, so the Queue is at the top level."""
    INVALID_PARENT = "InvalidParent"
    """A Queue's parent makes a loop, or a tree that is too deep."""
    DUPLICATE = "Duplicate"
    """A key or a job is written twice, and the second replaces the first."""
