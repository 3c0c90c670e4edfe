"""The secrets and certificates that a configuration names, and whether they can be used."""

from collections.abc import Callable, Iterator
from functools import partial

from adapter.core.errors import UsageError
from adapter.core.settings import Secret, Section, Tls
from adapter.delivery.contract import Listener
from adapter.service.site import Site

_LISTENERS = ("patients", "web")


def settings(value: object, key: str = "") -> Iterator[tuple[str, object]]:
    """Every table and value, outermost first, with its dotted key."""
    yield key, value
    if isinstance(value, Section | dict):
        for name, inner in dict(value).items():
            yield from settings(inner, f"{key}.{name}" if key else name)


def secrets_in(section: Section) -> dict[str, Secret]:
    return {key: value for key, value in settings(section) if isinstance(value, Secret)}


def lacks_credentials(section: Section) -> bool:
    return any(secret.needs_systemd for secret in secrets_in(section).values())


def require_secrets(site: Site, skip_credentials: bool = False) -> None:
    """Try every secret and certificate, and raise UsageError with a line for each that cannot be used."""

    def can_try(section: Section) -> bool:
        return not (skip_credentials and lacks_credentials(section))

    secrets = secrets_in(site.config).items()
    _try_all(site, {key: it.read for key, it in secrets if not (skip_credentials and it.needs_systemd)})
    contexts: dict[str, Callable[[], object]] = {
        key.removesuffix(".tls"): tls.server_context if key.startswith(_LISTENERS) else tls.client_context
        for key, tls in settings(site.config)
        if isinstance(tls, Tls) and tls != Tls() and can_try(tls)
    }
    _try_all(site, contexts)
    logins = [(name, it) for name, it in site.config.destinations.items() if it.has_secrets and can_try(it)]
    _try_all(site, {f"destinations.{name}": partial(it.make_sender, Listener()) for name, it in logins})


def _try_all(site: Site, attempts: dict[str, Callable[[], object]]) -> None:
    mistakes = []
    for key, attempt in attempts.items():
        try:
            attempt()
        except UsageError as error:
            mistakes.append(f"{site.file}: {key}: {error}")
    if mistakes:
        raise UsageError("\n".join(mistakes))
