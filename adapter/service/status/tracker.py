"""Remembers when each problem began and who has acknowledged it, and describes problems for the report."""

import shlex
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from adapter.core.errors import UsageError, suggest
from adapter.core.times import MINUTE, SECOND, to_iso
from adapter.service.status.kinds import Problem
from adapter.service.status.model import Acknowledged, ProblemStatus
from adapter.store.problems import Acknowledgement, OpenProblem

RECURRENCE_MS = 2 * MINUTE
"""A problem of the last run that shows again within this time of the start is taken to have lasted throughout."""


class Tracker:
    """`save` is given the problems that have changed, by key, and the keys of those that have ended."""

    def __init__(self, save: Callable[[dict[str, OpenProblem], list[str]], None]) -> None:
        self.open: dict[str, OpenProblem] = {}
        self._current: dict[str, Problem] = {}
        self._of_last_run: dict[str, OpenProblem] = {}
        self._save = save

    def restore(self, saved: Mapping[str, OpenProblem]) -> None:
        self._of_last_run = dict(saved)

    def update(self, problems: Iterable[Problem], now_ms: int, uptime_ms: int) -> dict[str, OpenProblem]:
        """Take the problems that there are now, and give the start and the acknowledgement of each."""
        before, self._current = self.open, {problem.key: problem for problem in problems}
        self.open = {
            key: _continued(problem, before.get(key) or self._of_last_run.pop(key, None), now_ms)
            for key, problem in self._current.items()
        }
        ended = list(before.keys() - self.open.keys())
        if uptime_ms > RECURRENCE_MS:
            ended, self._of_last_run = [*ended, *self._of_last_run], {}
        changed = {key: it for key, it in self.open.items() if it != before.get(key)}
        if changed or ended:
            self._save(changed, ended)
        return self.open

    def acknowledged(self, key: str, user: str, reason: str, now_ms: int, for_ms: int) -> OpenProblem:
        """What an open problem becomes once it is acknowledged. A time of 0 takes an acknowledgement back."""
        if not (problem := self._current.get(key)):
            hint = suggest(key, self._current) or "; `vitalgate status` shows the key of each"
            raise UsageError(f"there is no problem {key!r}{hint}")
        given = Acknowledgement(user, reason, now_ms, now_ms + for_ms, frozenset(problem.facts), problem.number)
        return replace(self.open[key], acknowledgement=given if for_ms else None)

    def apply(self, changed: dict[str, OpenProblem]) -> None:
        """Let acknowledgements take effect. They are saved again, in case an earlier save is still on its way."""
        self.open.update(changed)
        self._save(changed, [])


def _continued(problem: Problem, known: OpenProblem | None, now_ms: int) -> OpenProblem:
    if not known:
        return OpenProblem(max(0, now_ms - round((problem.age_s or 0) * SECOND)))
    given = known.acknowledgement if _holds(known.acknowledgement, problem, now_ms) else None
    if given and problem.number < given.number:  # so that a rise from the lower number is a change
        given = replace(given, number=problem.number)
    return OpenProblem(known.since_ms, given)


def _holds(given: Acknowledgement | None, problem: Problem, now_ms: int) -> bool:
    """A clock that is set back to before the acknowledgement ends it, and so cannot prolong it."""
    if not given or not given.at_ms <= now_ms < given.until_ms:
        return False
    return given.facts.issuperset(problem.facts) and problem.number <= given.number


def describe(problem: Problem, known: OpenProblem | None, now_ms: int) -> ProblemStatus:
    """The problem as the report lists it. Without `known`, it has a start only if it knows its own age."""
    kind, state = problem.kind, _continued(problem, known, now_ms)
    given = state.acknowledgement
    return ProblemStatus(
        key=problem.key,
        text=problem.text,
        since=_to_second(state.since_ms) if known or problem.age_s is not None else None,
        next_step=kind.next_step,
        command=kind.command.format(shlex.quote(problem.about)),
        runbook=kind.runbook,
        devices=list(problem.devices),
        acknowledged=Acknowledged(given.user, given.reason, _to_second(given.until_ms)) if given else None,
    )


def _to_second(time_ms: int) -> str:
    return to_iso(time_ms // SECOND * SECOND)
