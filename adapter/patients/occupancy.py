"""Who had one bed, given every claim on it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.core.times import FOREVER
from adapter.patients.model import ADT, OPERATOR, Movement, Span
from adapter.patients.timeline import EARLY, Claim, Period, in_effect, patched, within, without_patient

TWO_AT_ONCE = "ADT put two patients in this bed at the same time"
RETURN_TO_TAKEN_BED = "an ADT cancellation sent a patient back to this bed while another was in it"
DISPLACED_IN_ERROR = "a patient was displaced from this bed by a move that was then withdrawn"
TWO_FACILITIES = "two facilities on the ADT feed have a bed of this name; set facility under [patients]"


def claims_without_patient(movement: Movement) -> list[Claim]:
    """The claims of a movement that names no patient: a release, or a doubt about the bed."""
    bed, at_ms, now_ms = movement.bed, movement.at_ms, movement.recorded_ms
    claims = [Claim(bed, without_patient(movement), at_ms, at_ms, (Period(at_ms, FOREVER, cause=movement.cause),))]
    if movement.early:
        wait = Period(now_ms, at_ms, cause=EARLY)
        claims.append(Claim(bed, without_patient(movement), now_ms, now_ms, (wait,), patch_until_ms=at_ms))
    return claims


def periods_of(claims: Iterable[Claim]) -> list[Period]:
    """The bed's stays and doubts, in time order."""
    standing, patches = in_effect(claims)
    standing = _doubt_shared_names(standing)
    holders: list[Claim] = []
    for claim in standing:
        if holder := _next_holder(holders[-1] if holders else None, claim):
            holders.append(holder)
    ends = [holder.since_ms for holder in holders[1:]] + [FOREVER]
    periods = [p for holder, end in zip(holders, ends, strict=False) for p in within(holder.periods, until_ms=end)]
    for patch, until_ms in patches:
        periods = patched(periods, patch.since_ms, until_ms, patch.periods)
    return _joined(period for period in periods if period.patient or period.cause)


def _doubt_shared_names(claims: list[Claim]) -> list[Claim]:
    """Put in doubt the stays that name a facility, from the time that a second facility names this bed."""
    named = [claim for claim in claims if claim.movement.facility and not claim.challenge]
    second = next((claim for claim in named if claim.movement.facility != named[0].movement.facility), None)
    if not second:
        return claims

    def in_doubt(claim: Claim) -> Claim:
        doubt = Period(claim.since_ms, FOREVER, cause=TWO_FACILITIES)
        return replace(claim, until_ms=claim.since_ms, periods=(doubt,), cancelled=False, returns=False)

    affected = {claim for claim in named if claim.until_ms > second.since_ms or claim.since_ms >= second.since_ms}
    return [in_doubt(claim) if claim in affected else claim for claim in claims]


def _next_holder(holder: Claim | None, claim: Claim) -> Claim | None:
    """The claim that holds the bed once this one begins; None if this one changes nothing."""
    if holder and holder.party == claim.party and claim.returns and not claim.cancelled:
        return claim  # Nobody else has been here, so the patient never left.
    # A rival is another patient who has not left by their own movements.
    rival = holder if holder and holder.party != claim.party and holder.until_ms > claim.since_ms else None
    if claim.challenge:
        return rival and _doubted(rival, claim.since_ms, claim.challenge)
    if claim.cancelled:
        # That the bed was given away suggests a departure that we missed, so its holder does not get it back.
        was_displaced = rival and rival.movement.issue_order < claim.movement.issue_order
        return _doubted(rival, claim.since_ms, DISPLACED_IN_ERROR) if rival and was_displaced else None
    has_patient = claim.until_ms > claim.since_ms
    if rival and claim.returns:
        return _disputed(rival, claim, RETURN_TO_TAKEN_BED) if has_patient else None
    if rival and has_patient and _simultaneous(rival, claim):
        return _disputed(rival, claim, TWO_AT_ONCE)
    return replace(claim, periods=tuple(within(claim.periods, claim.since_ms)))


def _doubted(holder: Claim, since_ms: int, cause: str) -> Claim:
    return replace(holder, since_ms=since_ms, periods=(Period(since_ms, holder.until_ms, cause=cause),))


def _simultaneous(one: Claim, other: Claim) -> bool:
    return one.movement.at_ms == other.movement.at_ms and one.movement.source == other.movement.source == ADT


def _disputed(rival: Claim, claim: Claim, cause: str) -> Claim:
    """Join two claims that dispute a bed: it is nobody's until one patient leaves, and then the other's."""
    first_out, last_out = sorted((rival, claim), key=lambda each: each.until_ms)
    doubt = Period(claim.since_ms, first_out.until_ms, cause=cause)
    return replace(last_out, since_ms=claim.since_ms, periods=(doubt, *within(last_out.periods, doubt.until_ms)))


def _joined(periods: Iterable[Period]) -> list[Period]:
    joined: list[Period] = []
    for period in periods:
        last = joined[-1] if joined else None
        if last and last.until_ms == period.since_ms and _content(last) == _content(period):
            joined[-1] = replace(last, until_ms=period.until_ms)
        else:
            joined.append(period)
    return joined


def _content(period: Period) -> object:
    # The time of an operator's command counts, because it settles only the readings that had arrived by then.
    return period.patient, period.cause, period.source, period.user, period.source == OPERATOR and period.recorded_ms


def differences(bed: str, old: Sequence[Period], new: Sequence[Period]) -> list[Span]:
    """Where two timelines differ in the occupant or their details."""
    edges = sorted({edge for period in (*old, *new) for edge in (period.since_ms, period.until_ms)})
    spans: list[Span] = []
    for (start, end), was, now in zip(pairwise(edges), _occupants(old, edges), _occupants(new, edges), strict=False):
        if was != now:
            continues = spans and spans[-1].until_ms == start
            spans.append(Span(bed, spans.pop().since_ms if continues else start, end))
    return spans


def _occupants(periods: Sequence[Period], times: Iterable[int]) -> Iterator[Patient | None]:
    ahead = list(reversed(periods))
    for time_ms in times:
        while ahead and ahead[-1].until_ms <= time_ms:
            ahead.pop()
        yield ahead[-1].patient if ahead and ahead[-1].since_ms <= time_ms else None
