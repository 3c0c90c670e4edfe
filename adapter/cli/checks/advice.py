"""What is allowed in a configuration, and still worth a second look."""

import re
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from fnmatch import fnmatchcase
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509

from adapter.cli.checks.finding import Finding
from adapter.core.catalogue import Catalogue
from adapter.core.settings import Secret, Tls
from adapter.core.times import to_datetime
from adapter.delivery.samples import charted_channels
from adapter.links.placeholders import PLACEHOLDER
from adapter.links.settings import Device
from adapter.rules.load import notes_on_files
from adapter.service.config import Config
from adapter.service.secrets import secrets_in, settings
from adapter.service.site import Site

RENEW_WITHIN = timedelta(days=30)
_ENCRYPTED = {"mqtt": "mqtts", "mllp": "mllps", "http": "https"}


def advice(site: Site, now_ms: int) -> Iterator[Finding]:
    config = site.config
    yield from _omissions(config)
    for name, device in config.devices.items():
        yield from _device(f"devices.{name}", device)
        yield from _shared_bed(name, device)
    for name, destination in config.destinations.items():
        yield from _plain_text(f"destinations.{name}.url", destination.url)
        yield from _preferences(f"destinations.{name}.prefer", destination.prefer, config.devices)
        for key, text in destination.advice(config.facility):
            yield Finding("warning", f"destinations.{name}.{key}", text)
    for key, secret in secrets_in(config).items():
        yield from _secret(key, secret)
    for key, tls in settings(config):
        if isinstance(tls, Tls) and tls.cert_file and not tls.cert_file.needs_systemd:
            yield from _certificate(f"{key}.cert_file", tls.cert_file.path, now_ms)
    yield from (Finding("warning", "rules", note) for note in notes_on_files(config.rules, site.file.parent))
    yield from _pairings(site)


def _omissions(config: Config) -> Iterator[Finding]:
    if not config.devices:
        yield Finding("warning", "devices", "there are none, so nothing is read")
    if not config.destinations:
        yield Finding("warning", "destinations", "there are none, so nothing is charted")
    patients = config.patients
    is_guarded = patients.allow or (patients.tls and patients.tls.ca_file)
    if patients.adt_listen and not _is_local(patients.adt_listen[0]) and not is_guarded:
        yield Finding("warning", "patients.adt_listen", "any host can put a patient in a bed; set allow or tls.ca_file")


def _device(key: str, device: Device) -> Iterator[Finding]:
    if re.fullmatch(r"/dev/tty(USB|ACM)\d+", device.url):
        text = f"{device.url} can be another bed's adapter after a reboot; use a name from `vitalgate ports`"
        yield Finding("warning", f"{key}.url", text)
    if device.scheme == "listen" and not device.peer:
        yield Finding("warning", f"{key}.url", "whatever connects is charted at this bed; set peer to its address")
    yield from _plain_text(f"{key}.url", device.url)
    for option, text in device.make_driver().advice():
        yield Finding("warning", f"{key}.options.{option}", text)


def _shared_bed(name: str, device: Device) -> Iterator[Finding]:
    """Warn of an entry whose messages name their devices, as a central station's do, and that has only one bed."""
    filled_by_driver = set(PLACEHOLDER.findall(name)) - set(PLACEHOLDER.findall(device.topic or ""))
    if filled_by_driver and device.patient_from == "bed" and not PLACEHOLDER.search(device.bed):
        text = f"all its devices are charted at {device.bed}; if they are at several beds, put {{device}} in bed"
        yield Finding("warning", f"devices.{name}.bed", text)


def _preferences(key: str, prefer: Mapping[str, Sequence[str]], entries: Collection[str]) -> Iterator[Finding]:
    """Warn of each `prefer` pattern that matches no device, since a misspelt one would choose nothing."""
    if any("{" in entry for entry in entries):
        return  # such an entry's devices get their names only when they speak
    for channel, patterns in prefer.items():
        for pattern in patterns:
            if not any(fnmatchcase(entry, pattern) for entry in entries):
                yield Finding("warning", f"{key}.{channel}", f"{pattern!r} matches no device")


def _plain_text(key: str, url: str) -> Iterator[Finding]:
    parts = urlsplit(url)
    if parts.scheme in _ENCRYPTED and not _is_local(parts.hostname or ""):
        yield Finding("warning", key, f"it crosses the network unencrypted; {_ENCRYPTED[parts.scheme]}:// uses TLS")


def _secret(key: str, secret: Secret) -> Iterator[Finding]:
    if secret.needs_systemd:
        name = secret.location
        yield Finding("note", key, f"credential:{name} is not checked here; the unit needs LoadCredential={name}:FILE")
    elif not key.endswith("cert_file") and secret.path.stat().st_mode & stat.S_IROTH:
        yield Finding("warning", key, f"every user can read {secret.path}; chmod o-r it")


def _certificate(key: str, path: Path, now_ms: int) -> Iterator[Finding]:
    with suppress(ValueError):  # OpenSSL, which has the last word, reads more than this parser does
        until = x509.load_pem_x509_certificate(path.read_bytes()).not_valid_after_utc
        if until < (now := to_datetime(now_ms)) + RENEW_WITHIN:
            yield Finding("warning", key, f"the certificate {'expired' if until < now else 'expires'} on {until:%F}")


def _channels_of(device: Device, catalogue: Catalogue) -> set[str]:
    """The channels that a device can give, after its `rename`."""
    names = device.make_driver().possible_channels()
    if names is None:
        return set(catalogue)
    rename = {name.casefold(): channel for name, channel in device.rename.items()}
    found = (catalogue.find(rename.get(name.casefold(), name)) for name in names)
    return {channel.name for channel in found if channel} | set(rename.values())


def _pairings(site: Site) -> Iterator[Finding]:
    given = {name for device in site.config.devices.values() for name in _channels_of(device, site.catalogue)}
    unreviewed = {
        name: None
        for route in site.routes.values()
        for name in charted_channels(route)
        if site.catalogue[name].needs_review
        and (name in given or site.catalogue[name].subsystem == "score")
        and not (name in route.codes and route.codes[name].code)
    }
    if unreviewed:
        text = "paired with their codes by meaning, and in need of clinical review (`vitalgate spec` marks them)"
        yield Finding("warning", "channels", f"{text}: {', '.join(unreviewed)}")


def _is_local(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
