"""`vitalgate spec`"""

from typing import Annotated

import typer

from adapter.cli.checks.specification import specification
from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.core.clock import wall_ms
from adapter.core.errors import UsageError
from adapter.delivery.samples import validate_routes
from adapter.service.site import load_site


def spec(
    destination: Annotated[str, typer.Argument(help="Its name in the configuration.")],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Print a destination's interface specification, in Markdown."""
    site, now_ms = load_site(config), wall_ms()
    if not (route := site.routes.get(destination)):
        raise UsageError(
            f"{config}: no destination is named {destination!r}; it has {', '.join(site.routes) or 'none'}"
        )
    validate_routes(site.file, [route], now_ms)
    typer.echo(specification(site, route, now_ms).encode(), nl=False)  # a Markdown file is UTF-8, whatever the locale
