"""The Queue that jobs run in when they name none."""

from piton.api import names
from piton.api.base import Key
from piton.api.resources import QUEUE
from piton.model.actions import Create, Plan, manifest, staged
from piton.model.view import View


def plan_default_queue(view: View) -> Plan:
    key = Key("", names.DEFAULT_QUEUE)
    if view.queues.get(key):
        return Plan()
    body = manifest(QUEUE, key, spec={"weight": 1, "reclaimable": True})
    return Plan(staged([Create(QUEUE, key, body)]))
