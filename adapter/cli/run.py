"""`vitalgate run`"""

import gc
import signal
import sys

from adapter.cli.options import DEFAULT_CONFIG, ConfigFile


def run(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Run the daemon. SIGHUP reloads the configuration, and SIGTERM stops it."""
    # Until the daemon has its own handlers there is nothing to reload, and nothing to lose by stopping.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    gc.set_threshold(20_000)  # start-up makes many objects, and hardly any garbage

    from adapter.core.clock import wall_ms
    from adapter.delivery.samples import validate_routes
    from adapter.service.process import serve
    from adapter.service.site import load_site

    site = load_site(config)
    validate_routes(site.file, site.routes.values(), wall_ms())
    serve(site)
