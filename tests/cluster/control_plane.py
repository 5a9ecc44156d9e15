"""A whole control plane, at the address where pods look for it.

The sandbox's is on a loopback port, has no scheduler, and runs only some of the controllers.
"""

import os
import secrets

import trustme

from piton_sandbox.api import Api
from piton_sandbox.control_plane import answers
from piton_sandbox.credentials import Credentials
from piton_sandbox.processes import run, wait_until_ready
from tests.cluster.isolation import add_address

# The first address of the range is Service `kubernetes`. Listening there saves a kube-proxy.
SERVICES, ADDRESS = "10.96.0.0/24", "10.96.0.1"
SERVER = f"https://{ADDRESS}"
ETCD = "http://127.0.0.1:2379"


class ControlPlane:
    def __init__(self, workspace, tools, children, node_names):
        self._workspace = workspace
        self._tools = tools
        self._children = children
        self._keys = keys = Credentials(workspace.pki, ADDRESS)
        keys.write_kubeconfig(workspace.kubeconfig, SERVER, keys.admin_token)
        for name in node_names:
            token = secrets.token_hex(24)
            with keys.token_file.open("a") as tokens:
                tokens.write(f"{token},system:node:{name},{name},system:nodes\n")
            keys.write_kubeconfig(self.kubeconfig_of(name), SERVER, token)
        self.api = self.client(keys.admin_token)
        self.kubelet_client_ca = workspace.pki / "kubelet-client-ca.crt"
        self._kubelet_client = workspace.pki / "kubelet-client.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.kubelet_client_ca)
        client = authority.issue_cert(
            ADDRESS, common_name="api-server", organization_name="system:masters"
        )
        client.private_key_and_cert_chain_pem.write_to_path(self._kubelet_client)

    def kubeconfig_of(self, node_name):
        return self._workspace.pki / f"{node_name}.kubeconfig"

    def client(self, token):
        return Api(SERVER, self._keys.ca_file, token)

    async def start(self):
        keys = self._keys
        add_address(ADDRESS)
        etcd = self._start(
            "etcd",
            "--data-dir=/var/lib/etcd",
            f"--listen-client-urls={ETCD}",
            f"--advertise-client-urls={ETCD}",
        )
        api_server = self._start(
            "kube-apiserver",
            f"--etcd-servers={ETCD}",
            f"--bind-address={ADDRESS}",
            f"--advertise-address={ADDRESS}",
            "--secure-port=443",
            f"--tls-cert-file={keys.serving_certificate}",
            f"--tls-private-key-file={keys.serving_key}",
            f"--token-auth-file={keys.token_file}",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            f"--service-account-issuer={SERVER}",
            f"--service-account-key-file={keys.signing_key}",
            f"--service-account-signing-key-file={keys.signing_key}",
            f"--service-cluster-ip-range={SERVICES}",
            f"--kubelet-client-certificate={self._kubelet_client}",
            f"--kubelet-client-key={self._kubelet_client}",
            "--kubelet-preferred-address-types=InternalIP",
        )
        await wait_until_ready(lambda: answers(self.api, "/readyz"), api_server, etcd)
        alone = (
            f"--kubeconfig={self._workspace.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
        )
        scheduler = self._start("kube-scheduler", *alone)
        manager = self._start(
            "kube-controller-manager",
            *alone,
            f"--root-ca-file={keys.ca_file}",
            f"--service-account-private-key-file={keys.signing_key}",
            "--flex-volume-plugin-dir=/var/lib/volume-plugins",
        )
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        await wait_until_ready(lambda: answers(self.api, account), manager, scheduler)

    async def command(self, program, *args):
        """Run kubectl or helm as the administrator."""
        home, kubeconfig = self._workspace.caches, self._workspace.kubeconfig
        environment = {"HOME": str(home), "KUBECONFIG": str(kubeconfig), "PATH": os.defpath}
        return await run([self._tools / program, *args], environment)

    def _start(self, program, *flags):
        # Etcd 3.4 refuses to start on Arm without it.
        environment = {"ETCD_UNSUPPORTED_ARCH": "arm64"}
        return self._children.start(program, [self._tools / program, *flags], environment)
