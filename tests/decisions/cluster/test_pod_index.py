"""What the index of pods keeps up to date, against reading every pod."""

import random

from piton.cluster.cache.pod_index import PodIndex
from piton.cluster.objects.pod import Pod
from tests.support.objects import apart_from, pod_term

KEYS = ("host", "rack", "zone")


def test_the_anti_affinity_keys_are_those_of_the_pods_that_exist():
    chance, pods, sizes = random.Random(1), PodIndex(), set()
    for _ in range(300):
        meta = {"name": chance.choice("abc"), "uid": str(chance.randrange(2))}
        keys = chance.sample(KEYS, chance.randrange(3))
        terms = (pod_term({"app": chance.choice("xy")}, key) for key in keys)
        spec = {"containers": [{"name": "main"}], "affinity": apart_from(*terms)}
        pod = Pod.parse({"metadata": meta, "spec": spec}, 0)
        if chance.random() < 0.4:
            pods.put(pod)
        else:
            pods.remove(pod.meta.key, pod.uid)
        expected = {term.topology_key for p in pods for term in p.requirements.anti_affinity}
        assert pods.anti_affinity_keys.keys() == expected
        sizes.add(len(expected))
    assert sizes == {0, 1, 2, 3}
