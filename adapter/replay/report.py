"""What a replay found, as lines for programs, tables for people, and notes on values that the rules lacked."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter

from adapter.core.times import HOUR, format_duration
from adapter.replay.notation import Time
from adapter.replay.recording import Recording
from adapter.replay.run import Replay

EPISODES = ("RULE", "PRIORITY", "ONSET", "START", "END", "LASTED", "VALUES AT START")
SCORES = ("SCORE", "FROM", "RESULT")
RATES = ("RULE", "ALARMS", "PER HOUR", "NO VALUES OF")


def event_lines(replay: Replay, recording: Recording) -> Iterator[dict[str, object]]:
    times = _times(replay, recording)
    for event in replay.events:
        line = {"rule": event.rule, "phase": event.phase, "time": times[event.time_ms], "onset": times[event.onset_ms]}
        yield line | {"priority": event.priority, "text": event.text, "values": event.values, "reason": event.reason}


def score_lines(replay: Replay, recording: Recording) -> Iterator[dict[str, object]]:
    times = recording.times_at({time_ms for time_ms, _ in replay.scored})
    return ({"time": times[time_ms], "scores": values} for time_ms, values in replay.scored)


def score_rows(replay: Replay, recording: Recording) -> Iterator[tuple[object, ...]]:
    """Each score that differs from the one before it."""
    times = recording.times_at({time_ms for time_ms, _ in replay.scored})
    for score in replay.scores:
        described = ((time_ms, text) for time_ms, values in replay.scored if (text := score.describe(values)))
        for text, run in groupby(described, itemgetter(1)):
            yield score.name, times[next(run)[0]], text


def episode_rows(replay: Replay, recording: Recording) -> Iterator[tuple[object, ...]]:
    times = _times(replay, recording)
    for episode in replay.episodes:
        start, end = episode.start, episode.end
        yield (
            start.rule,
            " > ".join(dict.fromkeys(event.priority for event in episode.events)),
            times[start.onset_ms],
            times[start.time_ms],
            times[end.time_ms] if end else "open",
            format_duration((end.time_ms if end else replay.length_ms) - start.time_ms) + ("" if end else " so far"),
            " ".join(
                f"{channel}={value if isinstance(value, str) else format(value, 'g')}"
                for channel, value in start.values.items()
            ),
        )


def rate_rows(replay: Replay) -> Iterator[tuple[object, ...]]:
    """Each rule's alarms per hour. One that lacked values gets no rate, since 0.0 would read as a quiet rule."""
    alarms = Counter(episode.start.rule for episode in replay.episodes)
    for rule in replay.rules:
        count, lacking = alarms[rule.name], replay.lacking(rule)
        has_rate = replay.length_ms and (count or not (lacking or rule.name in replay.watch.too_slow))
        yield rule.name, count, f"{count * HOUR / replay.length_ms:.1f}" if has_rate else "", " ".join(lacking)


def why_unreliable(replay: Replay, recording: Recording) -> str:
    """Why finding no episode says little about this recording; empty if it can be believed."""
    derived = {channel.name for score in replay.scores for channel in score.channels}
    absent = {rule.name: set(replay.lacking(rule)) - derived - set(recording.channels) for rule in replay.rules}
    for score in replay.scores:
        absent[score.name] = {each[0] for each in score.sources.values() if not set(each) & set(recording.channels)}
    needed = ", ".join(sorted(set().union(*absent.values())))
    if not absent:
        return "no rule was run"
    if all(absent.values()) and not replay.scored:
        return f"no rule had its channels; they need {needed}"
    without_values = {name for rule in replay.rules for name in replay.lacking(rule) if name in recording.channels}
    if refused := sorted(without_values & {cause.partition(":")[0] for cause in replay.intake.faults}):
        return f"every value of {', '.join(refused)} was refused; check the column and its unit"
    if replay.rules and not replay.scored and all(map(replay.lacking, replay.rules)):
        return "no rule had a valid value of each of its channels"
    if needed and recording.unknown_numbers:
        unread = ", ".join(recording.unknown_numbers)
        return (
            f"some rules lacked {needed}, and columns of numbers were not read: {unread}; "
            "give each a channel with --column HEADER=CHANNEL, or leave it out with --column HEADER=ignore"
        )
    return ""


def notes(replay: Replay, recording: Recording) -> Iterator[str]:
    if recording.unmapped:
        yield f"columns not read: {', '.join(recording.unmapped)}; map one with --column HEADER=CHANNEL"
    for cause, count in sorted(replay.intake.faults.items()):
        yield f"refused, as the daemon would: {cause} ({count})"
    for rule, cause in replay.watch.too_slow.items():
        yield f"the rule {rule} cannot fire: {cause}"
    for rule, exception in replay.watch.faults.items():
        yield f"a function of the rule {rule} raised {exception}"


def _times(replay: Replay, recording: Recording) -> Mapping[int, Time]:
    return recording.times_at({time_ms for event in replay.events for time_ms in (event.onset_ms, event.time_ms)})
