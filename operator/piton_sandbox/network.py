"""The address ranges of a sandbox."""

import random
from dataclasses import dataclass
from ipaddress import IPv4Address

# Every node's kubelet is here, under the only type of address that the API server may dial.
KUBELET_ADDRESS = "127.0.0.1"
KUBELET_ADDRESS_TYPE = "ExternalDNS"


@dataclass(frozen=True)
class Network:
    first_node: IPv4Address
    first_pod: IPv4Address
    services: str


# These addresses are only data. Nothing dials them.
SIMULATED = Network(IPv4Address("10.0.0.11"), IPv4Address("10.128.0.1"), "10.96.0.0/16")


def loopback_network() -> Network:
    """Chosen at random, so that two sandboxes on a machine seldom want the same address."""
    block = f"127.{random.randrange(16, 240)}"
    return Network(IPv4Address(f"{block}.0.11"), IPv4Address(f"{block}.128.1"), f"{block}.64.0/18")
