"""`vitalgate check`"""

import asyncio
from collections.abc import Iterable
from typing import Annotated

import typer

from adapter.cli.checks.advice import advice
from adapter.cli.checks.connections import try_connections
from adapter.cli.checks.disk import disk_findings
from adapter.cli.checks.finding import Finding
from adapter.cli.checks.specification import overview
from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.cli.output import say, say_block
from adapter.core.clock import wall_ms
from adapter.core.errors import Failure
from adapter.delivery.route import Route
from adapter.delivery.samples import sample_messages, validate_routes
from adapter.service.secrets import require_secrets
from adapter.service.site import load_site

_COLOURS = {"ok": "green", "warning": "yellow", "FAILED": "red"}


def check(
    config: ConfigFile = DEFAULT_CONFIG,
    connect: Annotated[
        bool, typer.Option("--connect", help="Also try every port, broker and destination. No message is sent.")
    ] = False,
) -> None:
    """Validate the configuration, mappings, rules and secrets, and show a sample message for each destination."""
    site, now_ms = load_site(config), wall_ms()
    require_secrets(site, skip_credentials=True)
    validate_routes(site.file, site.routes.values(), now_ms)
    for route in site.routes.values():
        _show_sample(route, now_ms)
    _show(advice(site, now_ms))
    _show(disk_findings(site.config))
    counts = f"device entries: {len(site.config.devices)}, destinations: {len(site.routes)}, rules: {len(site.rules)}"
    say(f"{config} is valid ({counts})", "green", bold=True)
    if connect:
        say()
        _show(trials := asyncio.run(try_connections(site.config)))
        if failed := sum(trial.level == "FAILED" for trial in trials):
            raise Failure(f"{failed} of {len(trials)} trials failed")


def _show_sample(route: Route, now_ms: int) -> None:
    for kind, payload in list(sample_messages(route, now_ms).items())[:1]:
        say(f"destinations.{route.name}: a made-up sample of {kind}, as {route.config.format}", bold=True)
        say_block(route.config.readable(payload))
        say()
        for line in overview(route.config):
            say(line)
        say()


def _show(findings: Iterable[Finding]) -> None:
    for level, key, text in findings:
        say(f"{level}: {key}: {text}", _COLOURS.get(level))
