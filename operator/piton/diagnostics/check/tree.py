"""Parses one YAML document into a tree of values, each with its line number."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from piton.api.paths import Path
from piton.diagnostics.check.scalars import unquoted

# libyaml's parser, of which kubectl's is a port.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MAX_DEPTH = 150
_BYTES_PER_VALUE = 16
# Characters that look like YAML's spaces or punctuation, from word processors and Chinese input.
_LOOKALIKE = re.compile("[\t\xa0\u2013\u2018\u2019\u201c\u201d\u3000\uff0c\uff0d\uff1a]")
_RETYPING_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


class UnreadableError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class TooLargeError(UnreadableError):
    """The rest of the file is not worth reading either."""


class Tree(NamedTuple):
    value: Any
    line: int
    """The line of its key, if it has one."""
    branches: "dict[Any, Tree]"
    size: int = 0
    """Roughly in bytes, with aliases written out."""
    height: int = 0

    def at(self, path: Path) -> "tuple[Tree, bool]":
        """Follow the path as far as it exists, and say whether that was to its end."""
        tree = self
        for step in path:
            if step not in tree.branches:
                return tree, False
            tree = tree.branches[step]
        return tree, True


class RepeatedKey(NamedTuple):
    line: int
    key: str
    first_line: int


@dataclass
class Reader:
    """Reads the documents of one file, which share one allowance for aliases."""

    alias_bytes_left: int
    repeats: list[RepeatedKey] = field(default_factory=list)
    """Keys that the last document has twice in one map."""
    _anchors: dict[str, Tree] = field(default_factory=dict)
    _first_line: int = 1

    def read(self, text: str, first_line: int) -> Tree | None:
        self._anchors, self.repeats, self._first_line = {}, [], first_line
        events = yaml.parse(text, _LOADER)
        try:
            first = next((each for each in events if isinstance(each, yaml.NodeEvent)), None)
            tree = self._tree(first, events, 0) if first else None
            # What follows the first value may yet be a syntax error.
            next(events, None), next(events, None)
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, text, first_line) from None
        except yaml.reader.ReaderError as error:
            line = first_line + text.encode()[: error.position].count(b"\n")
            problem = "It has a control character. Remove it, and save the file as UTF-8."
            raise UnreadableError(line, problem) from None
        return tree

    def _tree(self, event: Any, events: Iterator[Any], depth: int) -> Tree:
        line = self._first_line + event.start_mark.line
        if isinstance(event, yaml.AliasEvent):
            tree = self._alias(str(event.anchor), line)
        elif isinstance(event, yaml.ScalarEvent):
            tree = _scalar(event, line)
        elif depth >= _MAX_DEPTH:
            tree = Tree(None, line, {}, height=1)
        else:
            tree = self._collection(event, events, depth + 1, line)
        if depth + tree.height > _MAX_DEPTH:
            raise TooLargeError(line, f"It is nested over {_MAX_DEPTH} deep. No job needs that.")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._anchors[event.anchor] = tree
        return tree

    def _alias(self, name: str, line: int) -> Tree:
        if name not in self._anchors:
            problem = f"Alias *{name} has no anchor &{name} before it in the same document."
            raise UnreadableError(line, problem)
        self.alias_bytes_left -= self._anchors[name].size
        if self.alias_bytes_left < 0:
            problem = "Its aliases blow it up by megabytes. Use fewer aliases inside anchors."
            raise TooLargeError(line, problem)
        return self._anchors[name]._replace(line=line)

    def _collection(self, start: Any, events: Iterator[Any], depth: int, line: int) -> Tree:
        is_map = isinstance(start, yaml.MappingStartEvent)
        branches: dict[Any, Tree] = {}
        key_lines: dict[str, int] = {}
        while not isinstance(event := next(events), yaml.CollectionEndEvent):
            first = self._tree(event, events, depth)
            if not is_map:
                branches[len(branches)] = first
                continue
            second = self._tree(next(events), events, depth)
            if first.value == "<<" and not getattr(event, "style", None):
                # Unlike in most parsers, a merge also replaces the keys before it.
                branches |= _merged(second)
                continue
            if (key := _key(first)) in key_lines:
                self.repeats.append(RepeatedKey(first.line, key, key_lines[key]))
            branches[key], key_lines[key] = second._replace(line=first.line), first.line
        values = {key: each.value for key, each in branches.items()}
        size = sum(len(str(key)) + each.size for key, each in branches.items())
        height = 1 + max((each.height for each in branches.values()), default=0)
        value = values if is_map else list(values.values())
        return Tree(value, line, branches, size + _BYTES_PER_VALUE, height)


def _scalar(event: yaml.ScalarEvent, line: int) -> Tree:
    is_text = event.tag not in _RETYPING_TAGS if event.tag else bool(event.style)
    try:
        value = event.value if is_text else unquoted(event.value)
    except ValueError as error:
        raise UnreadableError(line, str(error)) from None
    return Tree(value, line, {}, len(event.value) + _BYTES_PER_VALUE)


def _key(tree: Tree) -> str:
    if tree.value is None or isinstance(tree.value, dict | list):
        problem = "A key must be text. If this is a template, such as Helm's, render it first."
        raise UnreadableError(tree.line, problem)
    return tree.value if isinstance(tree.value, str) else json.dumps(tree.value)


def _merged(tree: Tree) -> dict[Any, Tree]:
    maps = list(tree.branches.values()) if isinstance(tree.value, list) else [tree]
    if not all(isinstance(each.value, dict) for each in maps):
        raise UnreadableError(tree.line, "<< merges only a map, or a list of maps.")
    return {key: value for each in reversed(maps) for key, value in each.branches.items()}


def _syntax_error(error: yaml.MarkedYAMLError, text: str, first_line: int) -> UnreadableError:
    number = error.problem_mark.line if error.problem_mark else 0
    lines, problem = text.split("\n"), " ".join(filter(None, (error.problem, error.context)))
    # If a key is malformed, the parser reports the error on the next line.
    for suspect in (each for each in (number, number - 1) if 0 <= each < len(lines)):
        if odd := _LOOKALIKE.search(lines[suspect].partition("#")[0]):
            name = unicodedata.name(odd[0], "tab").lower()
            fix = "Indent with spaces, not tabs." if name == "tab" else f"Replace the {name}."
            return UnreadableError(first_line + suspect, f"It is not YAML: {problem}. {fix}")
    fix = "Check the indentation and quotes here and just above."
    return UnreadableError(first_line + number, f"It is not YAML: {problem}. {fix}")
