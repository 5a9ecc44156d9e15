"""A world whose API server has quotas, policies and a pool of Service addresses.

The refusals are worded as the real one's. tests/e2e/test_own_objects.py meets that.
"""

from piton.api.base import Key, merged
from piton.api.resources import POD, RESOURCE_QUOTA, SERVICE
from piton.cluster.actions import Create, Refusal
from tests.simulation.teams import Shared
from tests.support.objects import CHIP

CHIPS = f"requests.{CHIP}"
QUOTA = Key("default", "team")


def _chips(pod):
    return int(pod["spec"]["containers"][0]["resources"]["limits"].get(CHIP, 0))


class Admitting(Shared):
    def __init__(self, nodes=0, **settings):
        self.denial = None
        """The code and message with which pods are refused."""
        self.taken = set()
        """Addresses that other Services have."""
        self.pausing = set()
        """Jobs that make no pod just now, as in the pause after a refusal."""
        super().__init__(nodes, **{"preemption": False} | settings)

    def limit(self, chips, **spec):
        hard = {"hard": {CHIPS: str(chips)}}
        status = hard | {"used": {CHIPS: str(self._used())}}
        meta = {"name": QUOTA.name, "namespace": QUOTA.namespace}
        self.put(RESOURCE_QUOTA, {"metadata": meta, "spec": hard | spec, "status": status})
        return self

    def _used(self):
        ended = ("Succeeded", "Failed")
        pods = self.stored[POD].values()
        return sum(_chips(p) for p in pods if p.get("status", {}).get("phase") not in ended)

    def publish(self, resource, raw, *, deleted):
        super().publish(resource, raw, deleted=deleted)
        quota = self.stored[RESOURCE_QUOTA].get(QUOTA)
        if resource == POD and quota and quota["status"]["used"][CHIPS] != str(self._used()):
            self.patch(RESOURCE_QUOTA, QUOTA, {"status": {"used": {CHIPS: str(self._used())}}})

    def send(self, action):
        if not isinstance(action, Create) or action.resource not in (POD, SERVICE):
            return super().send(action)
        job = Key(action.key.namespace, action.body["metadata"]["labels"]["job-name"])
        if job.name in self.pausing:
            return False
        if not (answer := self._refuses(action)):
            return super().send(action)
        refusal = Refusal("create", action.resource.kind, action.key.name, *answer)
        if (old := self.cache.refusals.get(job)) is None or old.message != refusal.message:
            self.cache.refusals[job] = refusal
            self.version += 1
            self.review_all()
        return False

    def _refuses(self, action):
        if action.resource == SERVICE and action.body["spec"].get("clusterIP") in self.taken:
            why = "failed to allocate IP: provided IP is already allocated"
            return 422, f'Service "{action.key.name}" is invalid: spec.clusterIPs: {why}'
        if action.resource != POD:
            return None
        quota = self.stored[RESOURCE_QUOTA].get(QUOTA)
        if quota and self._used() + _chips(action.body) > int(quota["status"]["hard"][CHIPS]):
            return 403, "pods is forbidden: exceeded quota: team"
        return self.denial

    def perform(self, action):
        if isinstance(action, Create) and action.resource == SERVICE:
            address = {"spec": {"clusterIP": f"10.96.{self.version // 256}.{self.version % 256}"}}
            return bool(self.put(SERVICE, merged(address, action.body)))
        return super().perform(action)
