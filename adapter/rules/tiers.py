"""Watches a rule's tiers: the holds beside its steps that start an episode sooner or raise its priority."""

from collections.abc import Mapping

from adapter.core.model import RANK, Event
from adapter.rules.holds import tracker_for
from adapter.rules.inputs import RuleInputs
from adapter.rules.rule import Plan, Tier
from adapter.rules.saved import HoldProgress


class TierWatch:
    def __init__(self, plan: Plan, inputs: RuleInputs) -> None:
        self._plan, self._inputs = plan, inputs
        self.progress: Mapping[int, HoldProgress] = {}
        """Of the tiers whose hold has begun, by index."""

    def highest_met(self, episode: Event | None) -> tuple[Tier, int] | None:
        """Take in the present sample. Return the highest tier that it meets, with its onset, if that would be news."""
        earlier, begun, highest = self.progress, {}, None
        if not any(map(self._inputs.truth, self._plan.unless)):
            for index, tier in enumerate(self._plan.tiers):
                rank = RANK[tier.alert.priority]
                if not (rank > RANK[episode.priority] if episode else tier.starts):
                    continue
                if index not in earlier and not self._inputs.truth(tier.hold.condition):
                    continue
                tracker = tracker_for(tier.hold, self._inputs, earlier.get(index))
                onset_ms = tracker.onset_if_met()
                if onset_ms is not None and (not highest or rank > RANK[highest[0].alert.priority]):
                    highest = tier, onset_ms
                if not tracker.idle:
                    begun[index] = tracker.progress
        self.progress = begun
        return highest
