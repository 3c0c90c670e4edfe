"""What a connection to an SDC provider needs before it can be tried: the library, and certificates."""

import ssl
from importlib.util import find_spec

from adapter.core.errors import UsageError
from adapter.links.settings import Device


def require_library() -> None:
    if not find_spec("sdc11073"):
        raise UsageError("SDC needs the library sdc11073: in a clone of vitalgate, run pip install '.[sdc]'")


def tls_contexts(device: Device) -> tuple[ssl.SSLContext, ssl.SSLContext] | None:
    """The client's and the server's context, since each side calls the other. None for `http://`."""
    if device.scheme == "http":
        return None
    if not (device.tls.ca_file and device.tls.cert_file):
        raise UsageError(f"{device.url}: SDC needs tls.ca_file and tls.cert_file, since both sides show a certificate")
    client = device.tls.client_context()
    client.check_hostname = False  # a device's certificate names the device, and not the address that it has today
    return client, device.tls.server_context()
