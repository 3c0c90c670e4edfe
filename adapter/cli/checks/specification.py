"""A destination's interface specification, in Markdown."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version

from adapter.core.catalogue import Channel
from adapter.core.entities import Observation
from adapter.core.text import printable
from adapter.core.times import SECOND, to_datetime
from adapter.delivery.route import Route
from adapter.delivery.samples import charted_channels, sample_messages, sample_observations
from adapter.delivery.settings import Destination
from adapter.service.site import Site

_KINDS = {"vitals": "vitals", "events": "patient events", "technical": "technical events"}
_SAMPLES = _KINDS | {"strip": "waveform strip"}
_UNASSIGNED = {"send": "sent with no identity", "hold": "held until a patient is assigned", "drop": "not sent"}
_GROUPS = {"device": "the values of one device", "bed": "the values of all of a patient's devices"}
_PICKS = {
    "first": "the first sample",
    "last": "the last sample, at the end of an interval aligned to the clock",
    "median": "the median sample, at the end of an interval aligned to the clock",
}
_RETRY_RULES = {"outage": "retried without limit", "park": "parked at once"}


def specification(site: Site, route: Route, now_ms: int) -> str:
    described, columns = route.config.specification(route.facility)
    blocks = [
        f"# Interface specification: {_text(route.name)}",
        f"Written by vitalgate {version('vitalgate')} from its configuration on {to_datetime(now_ms):%F}."
        " vitalgate is a documentation feed and secondary notifier, not a primary alarm.",
        *("## What is sent", _table(("Item", "Value"), _scope(route.config))),
        *_cadence(route.config),
        described.strip(),
        *("## Retries", _table(("Case", "What vitalgate does"), _retries(route.config))),
        *_codes(route, columns),
        *_rules(site, route.config),
        *_samples(route, now_ms),
    ]
    return "\n\n".join(blocks) + "\n"


def overview(config: Destination) -> Iterator[str]:
    """What a destination gets and how often, in a few lines of plain text."""
    yield from (f"{item}: {value}" for item, value in _contents(config))
    if "vitals" in config.send:
        for channels, how_often, _, which in _cadence_rows(config):
            yield f"Cadence of {channels}: {'; '.join(filter(None, (how_often, which)))}"
        yield from (f"Preferred for {name}: {', then '.join(it)}" for name, it in config.prefer.items())


def _contents(config: Destination) -> Iterator[tuple[str, str]]:
    yield "Messages", ", ".join(label for kind, label in _KINDS.items() if kind in config.send) or "none"
    if config.min_priority != "low":
        yield "Events", f"only those of {config.min_priority} priority or higher"
    if "vitals" in config.send:
        yield "One message of vitals holds", _GROUPS[config.group_by]
    if config.waveforms:
        yield "Waveforms", "a strip follows a patient event, as a message of its own"


def _scope(config: Destination) -> Iterator[tuple[str, str]]:
    yield "Format", config.format
    yield from _contents(config)
    yield "Beds", "all" if "*" in config.beds else ", ".join(config.beds)
    yield "A bed with no patient", _UNASSIGNED[config.unassigned]
    yield "Marked as", "production data" if config.production else "test data"
    yield "Rate", f"at most {config.max_rate:g} messages a second" if config.max_rate else "as fast as they are taken"


def _cadence_rows(config: Destination) -> list[tuple[str, str, str, str]]:
    def row(label: str, channel: str) -> tuple[str, str, str, str]:
        on_change, interval_ms, deadband = config.filters_for(channel)
        unchanged = f"held back for up to {_seconds(config.refresh)}" if on_change else "sent"
        within = f", as is a change within a deadband of {deadband:g}" if deadband else ""
        how_often = f"at most one in {_seconds(interval_ms)}" if interval_ms else "every sample"
        pick = (channel in config.gate and config.gate[channel].pick) or config.pick
        return label, how_often, unchanged + within, _PICKS[pick] if interval_ms else ""

    return [*(row(name, name) for name in config.gate), row("all others" if config.gate else "all", "")]


def _cadence(config: Destination) -> Iterator[str]:
    if "vitals" in config.send:
        yield "## Cadence"
        yield _table(("Channel", "Values for each device", "An unchanged value", "Which sample"), _cadence_rows(config))
        yield (
            "A value is one sample, never an average, and the parts of a pressure come from the same sample."
            " An episodic measurement, such as a cuff pressure, is sent once, at its own time."
            " A score's values go together, also at their own time."
            " Text and coded values are sent when they change, and again after"
            f" {_seconds(config.refresh)}. Events are never throttled, and go ahead of a backlog of vitals."
        )
    if "vitals" in config.send and config.prefer:
        yield "Where several devices give one of these channels, the first that has a valid value is charted."
        yield _table(("Channel", "Devices, in order"), ((name, ", ".join(it)) for name, it in config.prefer.items()))


def _retries(config: Destination) -> Iterator[tuple[str, str]]:
    retry = config.retry
    yield "Outage", f"keeps messages on disk and retries without limit, at most {_seconds(retry.max_wait)} apart"
    yield f"No answer within {_seconds(config.ack_timeout)}", "treats it as an outage, and repeats the same message"
    yield "Rejection", f"makes {retry.attempts} attempts, then parks the message for an operator and goes on"
    yield f"Rejections at {retry.outage_beds} beds with no acceptance between", "treats it as an outage"
    for code, rule in retry.codes.items():
        yield f"Answer {code}", _RETRY_RULES.get(str(rule), f"parked after {rule} attempts")


def _codes(route: Route, columns: Callable[[Observation], dict[str, str]]) -> Iterator[str]:
    rows = [
        {"Channel": it.channel.name, "Meaning": it.channel.label, "Kind": _kind(it.channel)}
        | columns(it)
        | {"Review": "needed" if it.channel.needs_review else ""}
        for it in sample_observations(route, charted_channels(route))
    ]
    if rows:
        yield "## Codes and units"
        yield (
            "A channel is sent only if a device gives it. Where Review says `needed`, the standard codes were paired"
            " by meaning, and a clinical reviewer should sign that off."
        )
        yield _table(list(rows[0]), (list(row.values()) for row in rows))


def _kind(channel: Channel) -> str:
    answers = ", ".join(answer.value for answer in channel.answers)
    value_type = {"number": "", "text": "; text", "coded": f"; one of {answers}"}[channel.value_type]
    return ("setting" if channel.is_setting else channel.kind) + value_type


def _rules(site: Site, config: Destination) -> Iterator[str]:
    if "events" in config.send and site.rules:
        rows = [(it.name, it.spec.text, it.spec.priority, it.spec.code or "local") for it in site.rules]
        yield "## Rules that give events"
        yield _table(("Rule", "Text", "Priority", "Code"), rows)


def _samples(route: Route, now_ms: int) -> Iterator[str]:
    yield "## Sample messages"
    yield "The patient and the values are made up."
    for kind, payload in sample_messages(route, now_ms).items():
        lines = map(printable, route.config.readable(payload).split("\n"))
        yield f"### Sample: {_SAMPLES[kind]}"
        yield "\n".join([f"```{route.config.syntax}", *lines, "```"])


def _seconds(ms: int) -> str:
    return f"{ms / SECOND:.10g} s"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(_text, row))} |" for row in (headings, ["---"] * len(headings), *rows))


def _text(text: str) -> str:
    """Plain text that Markdown shows as it is. An underscore inside a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
