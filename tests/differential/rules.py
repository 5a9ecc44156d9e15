"""Each rule draws two pieces of a pod that differ in that rule alone: a strict and a lax one.

A node that takes the lax pod and not the strict one was excluded by that very rule.
"""

from tests.differential.clusters import (
    ADDRESSES,
    APPS,
    CALM_NODES,
    HOST,
    NODES,
    PLAIN_NODES,
    RESIZING_NODES,
    TAINTED_NODE,
    ZONE,
    ZONES,
    asking,
    container,
    taking,
)
from tests.differential.volumes import among, mounting, scratch
from tests.support.objects import apart_from, pod_term, together_with

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SIDECAR = {"restartPolicy": "Always"}
ALL_TAINTS = {"tolerations": [{"operator": "Exists"}]}
# No pod can be exempt from these rules, so the scheduler's own message is the evidence.
EXCLUDES_BY_SAYING = {"the pod limit": "Too many pods"}
# These exclude every node or none, so it is the lax pod, which meets them, that they admit.
ALL_OR_NOTHING = {
    "nodeTaintsPolicy",
    "minDomains",
    "a missing claim",
    "a terminating claim",
    "a missing volume",
    "an unbound Immediate claim",
    "an ephemeral volume's owner",
    "ReadWriteOncePod",
}


def _main(main, **spec):
    return {"containers": [main], **spec}


def _labelled(**labels):
    return {"metadata": {"labels": labels}}


def _resources(draw):
    cpu, more = draw.choice(["1", "1750m", "2", "3"]), draw.choice(["1", "2", "2250m"])
    plain, sidecar, init = asking(cpu=cpu), asking("side", cpu=more), asking("init", cpu=cpu)
    one_byte_more = str(draw.choice([3, 4]) * 2**30 + 1)
    pages = container(resources={"limits": {"hugepages-2Mi": "4Mi", "cpu": "1m"}})
    return {
        "cpu": (_main(plain), {}),
        "exact quantities": (
            _main(asking(memory=one_byte_more)),
            _main(asking(memory=str(int(one_byte_more) - 1))),
        ),
        "ephemeral storage": (_main(asking(**{"ephemeral-storage": "10Gi"})), {}),
        "huge pages": (_main(pages), {}),
        "a missing resource, and a zero request": (_main(taking("rare")), _main(taking("rare", 0))),
        "a lone limit": (_main(container(resources={"limits": {"cpu": cpu}})), {}),
        "init containers": (_main(asking(cpu="500m"), initContainers=[init]), {}),
        "sidecars": (
            _main(plain, initContainers=[sidecar | SIDECAR]),
            _main(plain, initContainers=[sidecar]),
        ),
        "a sidecar before an init container": (
            {"initContainers": [sidecar | SIDECAR, init]},
            {"initContainers": [init, sidecar | SIDECAR]},
        ),
        "overhead": (_main(plain, runtimeClassName="heavy"), _main(plain)),
        "pod-level requests": (_main(plain, resources={"requests": {"cpu": "4"}}), _main(plain)),
        "pod-level limits": (
            {"resources": {"limits": {"cpu": "4"}}},
            _main(plain, resources={"limits": {"cpu": "4"}}),
        ),
        "terminating pods hold their share": (_main(taking("leaving")), {}),
        "only ended pods give theirs up": (_main(taking("ended")), {}),
        "the pod limit": ({}, {}),
    }


def _taints(draw):
    def tolerating(*tolerations):
        return {"tolerations": list(tolerations)}

    key, value = draw.choice(["team", "gpu"]), draw.choice("xy")
    effects = [{"operator": "Exists", "effect": each} for each in ("NoSchedule", "NoExecute")]
    keys = [{"key": each, "operator": "Exists"} for each in ("team", "gpu")]
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    return {
        "NoSchedule": (tolerating(effects[1]), tolerating(*effects)),
        "NoExecute": (tolerating(effects[0]), tolerating(*effects)),
        "Equal is the default": (tolerating({"key": key, "value": value}), tolerating(*keys)),
        "an empty effect": (tolerating(*(k | effects[0] for k in keys)), tolerating(*keys)),
        "an empty key": (tolerating(keys[0]), ALL_TAINTS),
        "cordons": (tolerating(*keys), tolerating(*keys, cordon)),
    }


def _node_terms(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def _node_selection(draw):
    def wants(key, operator, *values):
        return {"key": key, "operator": operator, "values": list(values)}

    def every(*expressions):
        return {"matchExpressions": list(expressions)}

    zone, rack = wants(ZONE, "In", draw.choice(ZONES)), wants("rack", "In", *draw.sample("1234", 2))
    by_name = wants("metadata.name", draw.choice(["In", "NotIn"]), draw.choice(PLAIN_NODES))
    sized = _node_terms(every(wants("size", "Exists")))
    return {
        "nodeSelector": ({"nodeSelector": {ZONE: draw.choice(ZONES)}}, {}),
        "nodeSelector and affinity": (
            {"nodeSelector": {ZONE: "a"}} | _node_terms(every(rack)),
            {"nodeSelector": {ZONE: "a"}},
        ),
        "terms are ORed, expressions ANDed": (
            _node_terms(every(zone, rack)),
            _node_terms(every(zone), every(rack)),
        ),
        "an empty term": (_node_terms({}, every(zone)), {}),
        "NotIn": (_node_terms(every(zone | {"operator": "NotIn"})), {}),
        "Exists": (sized, {}),
        "DoesNotExist": (_node_terms(every(wants("size", "DoesNotExist"))), {}),
        "Gt": (_node_terms(every(wants("size", "Gt", draw.choice("29")))), sized),
        "Lt": (_node_terms(every(wants("size", "Lt", draw.choice(["10", "11"])))), sized),
        "matchFields": (_node_terms({"matchFields": [by_name]}), {}),
        "a resize under way": (
            _node_terms(among(HOST, *RESIZING_NODES)) | _main(asking(cpu=draw.choice("2345"))),
            _node_terms(among(HOST, *RESIZING_NODES)),
        ),
    }


def _pod_affinity(draw):
    app, key = {"app": draw.choice(APPS)}, draw.choice([HOST, ZONE, "rack"])
    term, version = pod_term(app, key), {"version": draw.choice("12")}
    on_host = pod_term(app)

    def near(*terms, **labels):
        return {"affinity": together_with(*terms)} | _labelled(**labels)

    def apart(*terms, **labels):
        return {"affinity": apart_from(*terms)} | _labelled(**labels)

    relabelled = near(on_host | {"matchLabelKeys": ["version"]}, version="1")
    relabelled["metadata"]["relabelled"] = {"version": "2"}
    first = pod_term({"app": "new"}, draw.choice([ZONE, "rack"]))
    batch, web = ({"matchLabels": {"tier": tier}} for tier in ("batch", "web"))
    return {
        "pod affinity": (near(term), {}),
        "one pod must match all terms": (near(term, pod_term(version, ZONE)), near(term)),
        "the first pod of its kind": (near(first, app=draw.choice(["new"] * 4 + ["old"])), {}),
        "a pod that matches itself, and is not first": (near(term, **app), {}),
        "pod anti-affinity": (apart(term), {}),
        "existing pods' anti-affinity": (_labelled(loud="yes"), {}),
        "namespaces": (apart(on_host | {"namespaces": ["home", "away"]}), apart(on_host)),
        "namespaceSelector": (apart(on_host | {"namespaceSelector": web}), {}),
        "namespaces plus a selector": (
            apart(on_host | {"namespaces": ["away"], "namespaceSelector": batch}),
            apart(on_host | {"namespaces": ["away"]}),
        ),
        "an empty namespaceSelector": (near(on_host), near(on_host | {"namespaceSelector": {}})),
        "an empty and a null labelSelector": (
            apart({"topologyKey": HOST, "labelSelector": {}, "namespaces": ["away"]}),
            apart({"topologyKey": HOST, "namespaces": ["away"]}),
        ),
        "affinity's matchLabelKeys": (
            near(on_host | {"matchLabelKeys": ["version"]}, **version),
            near(on_host, **version),
        ),
        "affinity's mismatchLabelKeys": (
            apart(on_host, **version),
            apart(on_host | {"mismatchLabelKeys": ["version"]}, **version),
        ),
        "matchLabelKeys are read once": (relabelled, near(on_host)),
    }


def _spread(draw):
    app, key = {"app": draw.choice(APPS)}, draw.choice([ZONE, "rack"])
    own = app | {"version": draw.choice("12")}

    def constraint(key=key, selector=app, **fields):
        chosen = {} if selector is None else {"labelSelector": {"matchLabels": selector}}
        hard = {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        return hard | chosen | fields

    def spread(*constraints, labels=own):
        return {"topologySpreadConstraints": list(constraints)} | _labelled(**labels)

    any_app = {"labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}
    any_app["nodeTaintsPolicy"] = draw.choice(["Honor", "Ignore"])
    confined = _node_terms(among(HOST, *draw.sample(NODES, 5)))
    calm, beside_a_taint = {"calm": "yes"}, _node_terms(among(HOST, *CALM_NODES, TAINTED_NODE))
    skew, leaving, even = draw.randint(1, 3), {"app": "leaving"}, {"even": "yes"}
    return {
        "maxSkew": (
            spread(constraint(maxSkew=skew, **any_app)),
            spread(constraint(maxSkew=skew + 9, **any_app)),
        ),
        "DoNotSchedule": (
            spread(constraint(HOST)),
            spread(constraint(HOST, whenUnsatisfiable="ScheduleAnyway")),
        ),
        "a pod that counts itself": (spread(constraint()), spread(constraint(), labels={})),
        "a node without the key": (spread(constraint(selector=draw.choice([None, {}]))), {}),
        "two constraints": (spread(constraint(ZONE), constraint("rack")), spread(constraint(ZONE))),
        "terminating pods are left out": (spread(constraint(HOST, leaving), labels=leaving), {}),
        "minDomains": (
            spread(constraint(ZONE, even, maxSkew=skew, minDomains=len(ZONES) + 1), labels=even),
            spread(constraint(ZONE, even, maxSkew=skew, minDomains=len(ZONES)), labels=even),
        ),
        "only nodes with every key count": (
            spread(constraint(HOST, even), labels=even),
            spread(constraint(HOST, even), constraint("rack", even, maxSkew=99), labels=even),
        ),
        "nodeAffinityPolicy": (
            spread(constraint(nodeAffinityPolicy="Ignore", **any_app)) | confined,
            spread(constraint(**any_app)) | confined,
        ),
        "nodeTaintsPolicy": (
            spread(constraint(HOST, calm), labels=calm) | beside_a_taint,
            spread(constraint(HOST, calm, nodeTaintsPolicy="Honor"), labels=calm) | beside_a_taint,
        ),
        "spread's matchLabelKeys": (
            spread(constraint(HOST)),
            spread(constraint(HOST, matchLabelKeys=["version", "absent"])),
        ),
    }


def _ports(draw):
    port = {"containerPort": draw.choice([8080, 8081])}
    host = port | {"hostPort": port["containerPort"]}

    def opening(written, name="main", **fields):
        return container(name, ports=[written | fields])

    return {
        "host ports": (_main(opening(host)), _main(opening(port))),
        "a port's protocol": (_main(opening(host, protocol="UDP")), _main(opening(host))),
        "a port's address": (
            _main(opening(host, hostIP=draw.choice(ADDRESSES[:3]))),
            _main(opening(host, hostIP="192.0.2.3")),
        ),
        "a sidecar's port": (
            {"initContainers": [opening(host, "side") | SIDECAR]},
            {"initContainers": [opening(host, "side")]},
        ),
        "hostNetwork": (_main(opening(port), hostNetwork=True), _main(opening(port))),
    }


def _volumes(draw):
    def unusable(*claims):
        return mounting(draw.choice(claims)), mounting("anywhere")

    number, local = draw.randrange(5), mounting("local")
    attached = [f"attached-{each}" for each in draw.sample(range(5), 2)]
    return {
        "a missing claim": unusable("no-such-claim"),
        "a terminating claim": unusable("terminating"),
        "a missing volume": unusable("orphan"),
        "an unbound Immediate claim": unusable("immediate", "classless"),
        "a volume's node affinity": (mounting(f"affine-{number}"), mounting("anywhere")),
        "a volume's zone labels": (mounting(f"zoned-{number}"), mounting("anywhere")),
        "a free volume": (local, mounting("dynamic")),
        "a free volume's size": (mounting("local-large"), local),
        "a free volume's access modes": (mounting("local-many"), local),
        "a free volume's mode": (mounting("local-block"), local),
        "a free volume's labels": (mounting("local-fast"), local),
        "a free volume serves one claim": (mounting("local", "local-2"), local),
        "a volume kept for the claim": (mounting("kept"), {}),
        "allowedTopologies": (mounting("zonal"), mounting("dynamic")),
        "a selected node": (mounting("selected"), mounting("dynamic")),
        "ephemeral volumes": (scratch(draw.choice(["local", "zonal"])), scratch("dynamic")),
        "an ephemeral volume's owner": (
            scratch("dynamic") | _labelled(claim=draw.choice(["foreign", "none"])),
            scratch("dynamic"),
        ),
        "ReadWriteOncePod": (mounting("exclusive-used"), mounting("exclusive-idle")),
        "attachment limits": (mounting(*attached), mounting(attached[0])),
        "attachment limits for a new volume": (mounting("limited"), mounting("dynamic")),
    }


FAMILIES = (_resources, _taints, _node_selection, _pod_affinity, _spread, _ports, _volumes)
