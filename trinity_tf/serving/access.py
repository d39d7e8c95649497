"""Who may call the server, and over what."""

import hmac
import ipaddress
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from trinity_tf.errors import InputError


@dataclass(frozen=True)
class Access:
    """TLS and a bearer token, for gRPC and REST alike. `insecure` waives them off loopback."""

    certificate: Path | None = None
    key: Path | None = None
    token: str | None = field(default=None, repr=False)
    insecure: bool = False

    def check(self, host: str) -> None:
        if bool(self.certificate) != bool(self.key):
            raise InputError("TLS needs both --tls-cert and --tls-key")
        if self.token is not None and not (
            self.token.isascii() and self.token.isprintable() and self.token
        ):
            raise InputError("the token must be one line of ASCII text")
        if not (self.insecure or (self.certificate and self.token) or _is_loopback(host)):
            raise InputError(
                f"{host} is reachable from other machines: give --tls-cert, --tls-key and "
                "--token-file, or --insecure to serve without them"
            )

    def admits(self, authorization: str | bytes | None) -> bool:
        if self.token is None:
            return True
        given = (
            authorization.encode(errors="replace")
            if isinstance(authorization, str)
            else authorization
        )
        return hmac.compare_digest(given or b"", f"Bearer {self.token}".encode())

    def ssl_context(self) -> ssl.SSLContext | None:
        if not self.certificate:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.certificate, self.key)
        except OSError as error:
            raise InputError(
                f"{self.certificate}, {self.key}: not a PEM certificate and its key: {error}"
            ) from error
        return context

    def grpc_credentials(self) -> grpc.ServerCredentials:
        if not (self.certificate and self.key):
            return grpc.insecure_server_credentials()
        return grpc.ssl_server_credentials([(self.key.read_bytes(), self.certificate.read_bytes())])


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
