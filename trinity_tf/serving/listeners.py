"""Taking ports, and sharing them among a server's workers and no one else."""

import socket

from trinity_tf.errors import InputError
from trinity_tf.serving import limits


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int, flag: str, shared: bool = False) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=_family(host), backlog=limits.BACKLOG, reuse_port=shared
        )
    except (OSError, OverflowError) as error:
        message = f"cannot listen on {address(host, port)} ({error}); check --host and {flag}"
        raise InputError(message) from error


def claim(host: str, port: int, flag: str) -> socket.socket:
    """Holds a free port without listening, so callers are turned away until the server is ready.

    Meanwhile `listen` succeeds only if `shared`. So another server, which claims first, fails.
    """
    with listen(host, port, flag) as probe:
        bound = probe.getsockname()
    holder = socket.socket(_family(host))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
    # Only while binding, to get past the closed connections of a server that has just stopped.
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    holder.bind(bound)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, False)
    return holder


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET
