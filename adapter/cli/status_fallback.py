"""Gets the status report when no daemon runs, or none on the configuration file as it now stands."""

import time
from pathlib import Path

from msgspec import convert
from msgspec.structs import replace

from adapter.core.clock import wall_ms
from adapter.core.errors import Failure, UsageError
from adapter.core.settings import parse_section, read_toml
from adapter.service.config import Config
from adapter.service.control import ask
from adapter.service.control_socket import NotRunning, ask_daemon
from adapter.service.site import load_config
from adapter.service.status.assembly import report_without_daemon
from adapter.service.status.model import NEEDS_ATTENTION, Report
from adapter.service.status.problems import bad_configuration
from adapter.service.status.tracker import describe
from adapter.store.summary import Summary


def fetch(file: Path, seconds: float) -> tuple[Config, Report]:
    """Load the configuration and get the status report, giving a daemon `seconds` to answer."""
    try:
        config = load_config(file)
    except UsageError as mistake:
        return _fetch_despite(mistake, file, seconds)
    return config, _fetch(config, seconds)


def _ask_daemon(config: Config, seconds: float) -> Report:
    return convert(ask_daemon(config.state_dir, "status", {}, seconds), Report)


def _fetch(config: Config, seconds: float) -> Report:
    """Ask the daemon for its report or, if it is not running, make one from the store."""
    try:
        return _ask_daemon(config, seconds)
    except (TimeoutError, Failure):
        return report_without_daemon(
            config, None, "the daemon is not responding (the counts below are unknown)", wall_ms()
        )
    except NotRunning:
        summary, why = None, "the daemon is not running"
    if config.state_dir.exists():
        try:
            summary = convert(ask(config.state_dir, "summary", now_ms=wall_ms()), Summary)
        except Failure as error:
            why += f", and its store cannot be read ({error})"
    return report_without_daemon(config, summary, why, wall_ms())


def _fetch_despite(mistake: UsageError, file: Path, seconds: float) -> tuple[Config, Report]:
    """Get the report although the configuration has a mistake, since the daemon may still run on the earlier one."""
    try:
        config = parse_section(Config, {key: it for key, it in read_toml(file).items() if key == "state_dir"}, file)
        report = _ask_daemon(config, seconds)
    except (UsageError, NotRunning, TimeoutError, Failure):
        raise mistake from None
    if not any(str(mistake) in problem for problem in report.problems):
        problem = bad_configuration(str(mistake), time.time() - file.stat().st_mtime)
        report.problems.insert(0, problem.text)
        report.problem_details.insert(0, describe(problem, None, wall_ms()))
    return config, replace(report, ok=False, level="attention", headline=NEEDS_ATTENTION)
