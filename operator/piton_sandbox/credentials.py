"""Certificates, people's tokens, and kubeconfigs."""

import base64
import secrets
import ssl
from pathlib import Path

import yaml

ENGINEER = "engineer"


class Credentials:
    def __init__(self, directory: Path, address: str = "127.0.0.1") -> None:
        import trustme

        self.ca_file = directory / "ca.crt"
        self.serving_certificate = directory / "apiserver.crt"
        self.serving_key = directory / "apiserver.key"
        self.signing_key = directory / "service-accounts.key"
        self.token_file = directory / "tokens.csv"
        self.admin_token = secrets.token_hex(24)
        self.engineer_token = secrets.token_hex(24)

        authority = trustme.CA()
        serving = authority.issue_cert(address)
        self.ca_file.write_bytes(authority.cert_pem.bytes())
        self.serving_certificate.write_bytes(serving.cert_chain_pems[0].bytes())
        _write_secret(self.serving_key, serving.private_key_pem.bytes().decode())
        _write_secret(self.signing_key, trustme.CA().private_key_pem.bytes().decode())
        admin = f"{self.admin_token},admin,admin,system:masters"
        _write_secret(self.token_file, f"{admin}\n{self.engineer_token},{ENGINEER},{ENGINEER}\n")

    def kubelet_tls(self) -> ssl.SSLContext:
        """The kubelets share the API server's certificate, and answer only to its holder."""
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca_file)
        tls.load_cert_chain(self.serving_certificate, self.serving_key)
        tls.verify_mode = ssl.CERT_REQUIRED
        return tls

    def write_kubeconfig(self, path: Path, server: str, token: str, **others: str) -> None:
        """`others` are the tokens of further contexts, by name."""
        name = "piton-sandbox"
        tokens = {name: token, **others}
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        cluster = {"server": server, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": user, "user": {"token": each}} for user, each in tokens.items()],
            "contexts": [
                {"name": user, "context": {"cluster": name, "user": user}} for user in tokens
            ],
            "current-context": name,
        }
        _write_secret(path, yaml.safe_dump(config))


def _write_secret(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)
