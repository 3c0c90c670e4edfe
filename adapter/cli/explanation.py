"""The wording of `vitalgate explain`. Each line opens with its answer, and claims only what the evidence shows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

from adapter.cli.output import local
from adapter.core.text import format_value
from adapter.core.times import FOREVER, format_duration
from adapter.delivery.route import Route
from adapter.patients.model import OPERATOR
from adapter.patients.subjects import is_bed
from adapter.pipeline.signal_tracker import VALID
from adapter.store.schema import Misplaced, Receipt

Row = dict[str, Any]


@dataclass(frozen=True)
class Explanation:
    bed: str
    channel: str | None
    since_ms: int
    until_ms: int
    zone: tzinfo
    evidence: dict[str, list[Row]]
    names_patients: bool = False
    """It is about a device whose readings each name their patient."""

    @property
    def jobs(self) -> list[Row]:
        return [job for job in self.evidence["jobs"] if self.channel is None or self.channel in job["values"]]

    @property
    def spans(self) -> list[Row]:
        return [s for s in self.evidence["spans"] if s["channel"] and self.channel in (None, s["channel"])]

    @property
    def has_record(self) -> bool:
        return any(map(self._is_inside, self.jobs)) or any(map(self._overlaps, self.evidence["spans"]))

    def clock(self, time_ms: int) -> str:
        """Format a time of day, with the date only if that is another day."""
        text = local(time_ms, self.zone)
        return text[11:19] if text[:10] == local(self.since_ms, self.zone)[:10] else text[:19]

    def patient(self) -> Iterator[str]:
        at_ms = self.since_ms
        if self.names_patients and not self.evidence["periods"]:
            named = sorted({job["patient_id"] or "nobody" for job in self._vitals() if self._is_inside(job)})
            yield f"Patient: each reading names its own{': ' if named else ''}{', '.join(named)}"
            return
        for period in self.evidence["periods"]:
            if period["since_ms"] > at_ms:
                yield f"Patient: unassigned until {self.clock(period['since_ms'])}"
            at_ms = period["until_ms"]
            stay = f"from {self.clock(period['since_ms'])}" + ("" if at_ms == FOREVER else f" to {self.clock(at_ms)}")
            if "patient" not in period:
                yield f"Patient: unassigned {stay}, because {period['cause']}"
                continue
            source = "by hand" if period["source"] == OPERATOR else "by the ADT feed"
            user = f" (user {period['user']})" if period.get("user") else ""
            when = self.clock(period.get("recorded_ms", 0))
            yield f"Patient: {period['patient']['id']} {stay}, assigned {source}{user} at {when}"
        if at_ms < self.until_ms:
            yield "Patient: unassigned" + (f" from {self.clock(at_ms)}" if self.evidence["periods"] else "")

    def devices(self) -> Iterator[str]:
        names = sorted({row["device"] for row in (*self.evidence["spans"], *self._vitals())})
        # A device that has never given the channel is worth a line only if none has.
        giving = {row["device"] for row in (*self.spans, *self._vitals())}
        if not names:
            yield "Device: silent, or vitalgate was not running. No reading is on record near that time"
        for name in names:
            if name in giving or not giving:
                yield from (f"Device {name}: {line}" for line in self._device(name))

    def destination(self, route: Route) -> tuple[str, Row | None]:
        """What became of the readings there, and the message to show for it."""
        config, own = route.config, [job for job in self._vitals() if job["destination"] == route.name]
        if inside := [job for job in own if self._is_inside(job)]:
            # What is not safely in the chart is the answer, even if other readings of that minute are.
            job = min(inside, key=lambda job: _state_in_words(job) == _delivered_in_words(job["patient_id"]))
            states = Counter(_state_in_words(each).partition(".")[0] for each in inside)
            counts = ", ".join(f"{n} {state}" for state, n in states.items())
            others = f" Of {len(inside)} messages in that time: {counts}." if len(inside) > 1 else ""
            return f"{self._reading(job)} is {_state_in_words(job)}.{others}", job
        left_out = self.channel and config.channels is not None and self.channel not in config.channels
        if left_out or (is_bed(self.bed) and not config.takes("vitals", self.bed)):
            return "not sent. Its configuration leaves these readings out (see send, beds and channels).", None
        valid = {span["channel"] for span in self.spans if span["state"] == VALID and self._overlaps(span)}
        if not (valid if config.channels is None else valid & config.channels):
            return "nothing to send, as no valid reading that it takes is on record for that time.", None
        on_change, interval_ms, _ = config.filters_for(self.channel or "")
        reach_ms = max(interval_ms, config.refresh if on_change else 0)
        if earlier := [job for job in own if 0 < self.since_ms - job["time_ms"] <= reach_ms]:
            rules = [f"one value every {format_duration(interval_ms)}"] * bool(interval_ms)
            rules += ["only values that changed"] * on_change
            last = f"The last before then, {self._reading(earlier[-1])}, is {_state_in_words(earlier[-1])}."
            rules += [f"the {config.pick} sample of each interval, at its end"] * (config.pick != "first")
            return f"throttled. It takes {', and '.join(rules)}. {last}", earlier[-1]
        if causes := [d["cause"] for d in self.evidence["discards"] if d["destination"] == route.name]:
            return f"no message is in the store. Some from around then were discarded: {'; '.join(causes)}.", None
        return "no message from that time is in the store. Delivered ones go after keep_delivered.", None

    def _vitals(self) -> list[Row]:
        return [job for job in self.jobs if job["kind"] == "vitals"]

    def _is_inside(self, job: Row) -> bool:
        return bool(self.since_ms <= job["time_ms"] < self.until_ms)

    def _overlaps(self, span: Row) -> bool:
        return bool(span["since_ms"] < self.until_ms and span["until_ms"] >= self.since_ms)

    def _reading(self, job: Row) -> str:
        what = ", ".join(
            f"{name} {format_value(value)}" for name, value in job["values"].items() if self.channel in (None, name)
        )
        return f"{what} of {self.clock(job['time_ms'])}"

    def _device(self, name: str) -> Iterator[str]:
        everything = [span for span in self.evidence["spans"] if span["device"] == name]
        own = [span for span in self.spans if span["device"] == name]
        states: dict[str, list[str]] = {}
        for span in filter(self._overlaps, own):
            stretch = f"from {self.clock(span['since_ms'])} to {self.clock(span['until_ms'])}"
            state = f"valid readings of {{}} {stretch}" if span["state"] == VALID else f"invalid {{}} {stretch}"
            states.setdefault(state + f": {span['state']}" * (span["state"] != VALID), []).append(span["channel"])
        # Spans leave out cuff results, and a crash loses the latest.
        inside = filter(self._is_inside, self._vitals())
        published = {c for j in inside for c in j["values"] if j.get("sources", {}).get(c, j["device"]) == name}
        spanned = {span["channel"] for span in own if self._overlaps(span) and span["state"] == VALID}
        if unspanned := sorted(channel for channel in published - spanned if self.channel in (None, channel)):
            states["valid readings of {}"] = unspanned
        yield from (state.replace("{}", ", ".join(channels), 1) for state, channels in states.items())
        heard = [span["until_ms"] for span in everything if span["channel"] and span["since_ms"] < self.until_ms]
        jobs = [job for job in self.evidence["jobs"] if job["device"] == name and job["kind"] == "vitals"]
        heard += [job["time_ms"] for job in jobs if job["time_ms"] < self.until_ms]
        heard_ms = max(heard, default=-FOREVER)
        if not states and heard_ms >= self.since_ms:
            yield f"no new {self.channel} in that time, though it gave other channels"
        elif not states:
            last = f" Its last reading on record is of {self.clock(heard_ms)}" if heard else ""
            yield f"silent, or vitalgate was not running.{last}"
        notes = [span for span in everything if not span["channel"] and span["since_ms"] < self.until_ms]
        if notes and notes[-1]["until_ms"] >= min(heard_ms, self.since_ms):
            yield f"at {self.clock(notes[-1]['since_ms'])}: {notes[-1]['state']}"


def _state_in_words(job: Row) -> str:
    reason = job["reason"].replace("\n", ": ", 1)
    last = job["messages"][-1] if job["messages"] else {}
    match job["state"]:
        case "held" if reason:
            return f"held, since {reason}. `vitalgate patient assign` or `attach`, with --since, settles it"
        case "held":
            return "held, as it has no patient. `vitalgate patient assign` or `attach`, with --since, sends it"
        case "queued":
            left = "It may have been sent, but has no ACK" if last.get("fate") == Receipt.UNKNOWN else "It has not gone"
            return f"queued. {left}; `vitalgate status` says why"
        case "parked":
            return f"parked. Cause: {reason}. `vitalgate queue resend {job['id']}` tries again"
        case "discarded":
            return f"discarded. Cause: {reason}"
    if last.get("misplaced"):
        advice = (
            "`vitalgate patient retract` moves it" if last["misplaced"] == Misplaced.LISTED else "That was dismissed"
        )
        return f"acknowledged under the wrong patient, {last['patient_id']}. {advice}"
    return _delivered_in_words(last.get("patient_id"))


def _delivered_in_words(patient_id: str | None) -> str:
    if patient_id:
        return f"acknowledged, for patient {patient_id}"
    return "acknowledged without a patient, as it had none when it was sent"
