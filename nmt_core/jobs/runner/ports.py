"""TCP ports on the loopback interface."""

import socket

LOOPBACK_ADDRESS = "127.0.0.1"


def find_free_port() -> int:
    with socket.create_server((LOOPBACK_ADDRESS, 0)) as listener:
        return listener.getsockname()[1]


def is_port_open(port: int) -> bool:
    """Return whether a server accepts connections on `port`."""
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK_ADDRESS, port)) == 0
