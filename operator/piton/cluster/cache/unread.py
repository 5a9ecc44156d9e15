"""Tenants' ConfigMaps are only heard of, by name and version. Those that jobs use are read."""

from piton.api import names
from piton.api.base import Key
from piton.api.resources import CONFIG_MAP
from piton.cluster.actions import Read
from piton.cluster.cache.cluster_cache import ClusterCache, table_key
from piton.cluster.objects.records import Group


def scaling_rule_of(group: Group) -> Key | None:
    name = group.meta.labels.get(names.SCALING_RULE)
    return Key(group.meta.namespace, name) if name else None


def reads_for(cache: ClusterCache, job: Key, group: Group | None) -> list[Read]:
    """The job's ConfigMaps of which there is a version that the cache lacks."""
    reset = Key(job.namespace, names.RESET_CONFIG_PREFIX + job.name)
    keys = (table_key(job), reset, scaling_rule_of(group) if group else None)
    return [Read(CONFIG_MAP, key) for key in keys if key and key in cache.unread]


def looks_absent(cache: ClusterCache, key: Key) -> bool:
    """Whether the cache has no version of it. A decision may use an old one, as after a lag."""
    stores = (cache.tables, cache.shared_config_maps, cache.scaling_rules)
    return not any(store.get(key) for store in stores)
