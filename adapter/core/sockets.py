"""Helpers for TCP connections and their addresses."""

import socket
from ipaddress import ip_address

_IDLE_S, _INTERVAL_S, _PROBES = 15, 5, 3


def keep_alive(connection: socket.socket) -> None:
    """Send small writes at once, and notice within half a minute that the peer or a firewall has forgotten us."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", _IDLE_S), ("TCP_KEEPINTVL", _INTERVAL_S), ("TCP_KEEPCNT", _PROBES)):
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def is_loopback(host: str) -> bool:
    """Whether the host is this machine. No name but `localhost` counts, whatever it resolves to today."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
