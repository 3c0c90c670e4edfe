"""`vitalgate run`"""

import os
import signal
import sys
from collections.abc import Callable
from functools import partial

from adapter.cli.options import DEFAULT_CONFIG, ConfigFile


def run(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Run the daemon. SIGHUP reloads the configuration, and SIGTERM stops it."""
    # Until the daemon has its own handlers there is nothing to reload, and nothing to lose by stopping.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from adapter.core.clock import wall_ms
    from adapter.delivery.samples import validate_routes
    from adapter.service.process import serve
    from adapter.service.site import load_site

    site = load_site(config)
    validate = partial(validate_routes, site.file, site.routes.values(), wall_ms())
    # The validators of HL7 and FHIR take many megabytes, which a process never gives back.
    if not _succeeds_in_child_process(validate):
        validate()  # here, to raise its complaint
    serve(site)


def _succeeds_in_child_process(function: Callable[[], object]) -> bool:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if whoever started us ignores it, no child can be waited for
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        function()
        os._exit(0)
    finally:
        os._exit(1)
