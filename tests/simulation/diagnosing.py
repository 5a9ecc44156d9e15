"""Runs the `piton` command's diagnostics on a simulated world, and prints their answers."""

import io
import os
from contextlib import redirect_stdout
from unittest.mock import patch

import yaml

from piton.api.base import Key
from piton.api.resources import WATCHED
from piton.api.settings import Settings
from piton.cli.terminal import Screen
from piton.diagnostics.check.review import review_file
from piton.diagnostics.visible_cluster import Gap, VisibleCluster
from piton.kube.schemas import schema_of


def visible_cluster_of(world, hidden=(), only=""):
    """The world as a user sees it who may list the `hidden` kinds only in namespace `only`."""
    visible = VisibleCluster(world.settings, (1, 34), "default", world.now)
    for kind in WATCHED:
        stored = world.stored[kind]
        if kind in hidden:
            visible.gaps[kind] = Gap(only if kind.namespaced else "")
            stored = {key: raw for key, raw in stored.items() if only and key.namespace == only}
        visible.add(kind, stored.values())
    return visible


def about(answer, world, name="train", **limits):
    visible = visible_cluster_of(world, **limits)
    return answer(visible, visible.find(Key("default", name)))


def shown(show, answer):
    """Print the answer in 80 columns, and check that no line is longer."""
    with patch.dict(os.environ, COLUMNS="80"), redirect_stdout(io.StringIO()) as output:
        show(Screen(), answer)
    text = output.getvalue()
    assert max(map(len, text.splitlines())) <= 80, text
    return text


def reviewed(content, **settings):
    """Review a file, given as bytes, as text or as one object."""
    text = yaml.safe_dump(content, sort_keys=False) if isinstance(content, dict) else content
    data = text.encode() if isinstance(text, str) else text
    return review_file("job.yaml", data, Settings(**settings), schema_of)
