"""Says in our own words why a connection to a receiver could not be made."""

import os
import socket
import ssl

from adapter.core.times import format_duration


def peer_name(address: tuple[str, int]) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def why_no_connection(error: OSError, address: tuple[str, int], timeout_ms: int, uses_tls: bool) -> str:
    peer = peer_name(address)
    match error:
        case ConnectionRefusedError():
            return f"connection refused by {peer}"
        case TimeoutError():
            return f"no connection to {peer} within {format_duration(timeout_ms)}"
        case socket.gaierror():
            return f"cannot look up {address[0]}: {error.strerror}"
        case ssl.SSLCertVerificationError():
            return f"the certificate of {peer} is not trusted: {error.verify_message}"
        case ssl.SSLError():
            return f"TLS with {peer} failed: {str(error.reason).replace('_', ' ').lower()}"
        case ConnectionError() if uses_tls:
            return f"{peer} closed the connection during the TLS handshake"
    return f"cannot connect to {peer}: {os.strerror(error.errno) if error.errno else error}"
