"""The `piton` command's answers about a simulated world, and as text."""

import io
import os
from contextlib import redirect_stdout
from unittest.mock import patch

import yaml

from piton.api.base import Key
from piton.api.resources import WATCHED
from piton.api.settings import Settings
from piton.cli.terminal import Screen
from piton.diagnostics.check.review import review
from piton.diagnostics.check.verdict import Schemas
from piton.diagnostics.visible_cluster import Gap, VisibleCluster
from piton.kube.schemas import schema_of


def sight_of(world, hidden=(), only=""):
    """Of the `hidden` kinds it sees only what is in namespace `only`."""
    visible = VisibleCluster(world.settings, (1, 34), world.now)
    for kind in WATCHED:
        stored = world.stored[kind].items()
        visible.take(
            kind, (r for k, r in stored if kind not in hidden or only == k.namespace != "")
        )
        if kind in hidden:
            visible.gaps[kind] = Gap(only if kind.namespaced else "")
    return visible


def about(answer, world, name="train", **limits):
    visible = sight_of(world, **limits)
    return answer(visible, visible.find(Key("default", name)))


def shown(show, answer, *, wide=False):
    """In 80 columns, which no line may pass."""
    with patch.dict(os.environ, COLUMNS="80"), redirect_stdout(io.StringIO()) as output:
        show(Screen(wide=wide), answer)
    text = output.getvalue()
    assert max(map(len, text.splitlines())) <= 80, text
    return text


def reviewed(content, **settings):
    """Of a file's bytes, its text, or one object."""
    text = yaml.safe_dump(content, sort_keys=False) if isinstance(content, dict) else content
    schemas = Schemas(schema_of("V1ObjectMeta"), schema_of("V1PodSpec"))
    data = text.encode() if isinstance(text, str) else text
    return review("job.yaml", data, Settings(**settings), schemas)
