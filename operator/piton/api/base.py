"""What every wire format shares: camelCase keys, times and object metadata."""

import hashlib
import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Concatenate, NamedTuple, ParamSpec, Protocol, Self, TypeVar, cast

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from piton.api.paths import dotted
from piton.api.text import as_message

Json = dict[str, Any]
_Fields = ParamSpec("_Fields")
_T = TypeVar("_T")


def parse_time(value: object) -> object:
    return datetime.fromisoformat(value).timestamp() if isinstance(value, str) else value


def format_time(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def _with_micros(seconds: float) -> str:
    return format_time(seconds, "microseconds")


_RFC_3339 = WithJsonSchema({"type": "string", "format": "date-time"})

# Unix seconds in Python, RFC 3339 on the wire.
Time = Annotated[float, BeforeValidator(parse_time), PlainSerializer(format_time), _RFC_3339]
MicroTime = Annotated[float, BeforeValidator(parse_time), PlainSerializer(_with_micros), _RFC_3339]
Int32 = Annotated[int, Field(json_schema_extra={"format": "int32"})]
Int64 = Annotated[int, Field(json_schema_extra={"format": "int64"})]


class Wire(BaseModel):
    """A model that parses the fields that it declares, and ignores the rest."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, frozen=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: object) -> object:
        # Go writes null for an empty list or map.
        if isinstance(data, dict) and None in data.values():
            return {key: value for key, value in data.items() if value is not None}
        return data

    @field_validator("message", check_fields=False)
    @classmethod
    def _message_is_safe(cls, text: str) -> str:
        # Messages quote users. What is read is escaped too, so it compares equal to what we write.
        return as_message(text)

    def to_wire(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    def changed(self, **changes: object) -> Self:
        """A changed copy. Unlike pydantic's `model_copy`, it refuses a misspelt field."""
        if unknown := changes.keys() - self.__pydantic_fields__.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)}")
        if isinstance(text := changes.get("message"), str):
            changes["message"] = as_message(text)
        return self.model_copy(update=changes)


class _Retyper(Protocol[_Fields]):
    def __call__(self, method: Callable[..., _T]) -> Callable[Concatenate[_T, _Fields], _T]: ...


def takes_fields_of(_model: Callable[_Fields, Wire]) -> _Retyper[_Fields]:
    """Gives a `changed` method the keywords of the model's constructor, for mypy to check."""
    return cast(_Retyper[_Fields], lambda method: method)


class Key(NamedTuple):
    """Names one object of a kind. Cluster-wide objects have an empty namespace."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}".lstrip("/")


def key_of(raw: Json) -> Key:
    return Key(raw["metadata"].get("namespace", ""), raw["metadata"]["name"])


class _Numerous(Wire):
    """A model of which every cached object has one. Its `model_fields_set` is always empty."""

    def model_post_init(self, _: object, /) -> None:
        # That set would take more memory than the fields do.
        self.model_fields_set.clear()


class OwnerReference(_Numerous):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False
    block_owner_deletion: bool = False


class ObjectMeta(_Numerous):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: int = 0
    creation_timestamp: Time = 0
    deletion_timestamp: Time | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def terminating(self) -> bool:
        return self.deletion_timestamp is not None

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)

    def controlled_by(self, uid: str) -> bool:
        return any(owner.controller and owner.uid == uid for owner in self.owner_references)


def merged(target: Any, patch: Any) -> Any:
    """Apply a JSON merge patch, as the API server does."""
    if not isinstance(patch, dict):
        return patch
    kept = target if isinstance(target, dict) else {}
    edits = {key: merged(kept.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in (kept | edits).items() if value is not None}


def digest(value: object) -> str:
    """Digests are stored, so this must give the same in every release."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def first_problem(error: ValidationError, root: str = "") -> str:
    """Name the first bad field as its author wrote it, such as `spec.containers[0].name`."""
    return problem_text(error.errors(include_url=False)[0], root)


def problem_text(problem: ErrorDetails, root: str = "") -> str:
    path = dotted((root, *problem["loc"]) if root else problem["loc"])
    text = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "string_type" and isinstance(problem["input"], bool | int | float):
        text += "; put the value in quotes"
    return f"{path}: {text}" if path else text
