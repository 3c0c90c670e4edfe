"""Publishes the values of scores, which the watch of each subject works out."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from adapter.core.model import Frame
from adapter.pipeline.device import DeviceState
from adapter.pipeline.placement import Placement
from adapter.pipeline.publisher import Publisher
from adapter.pipeline.subject import Subject


class ScorePublisher:
    def __init__(
        self,
        devices: Mapping[str, DeviceState],
        placement: Placement,
        publisher: Publisher,
        on_frame: Callable[[Frame, Subject], None],
    ) -> None:
        self._devices, self._placement, self._publisher, self._on_frame = devices, placement, publisher, on_frame

    def publish(self, subject: Subject) -> None:
        """Offer each new score to the gates, as a frame of the device whose reading made it due."""
        if not subject.watch:
            return
        frames, subject.watch.scored = subject.watch.scored, []
        for frame in frames:
            evidence = self._placement.combined_evidence(frame.device, subject, self._devices, frame.stamp.time_ms)
            # With the time of its oldest part, a score is held if a late change of patient falls between its parts.
            oldest_ms = frame.stamp.earliest_ms and max(frame.stamp.earliest_ms, subject.occupancy.since_ms)
            stamp = replace(frame.stamp, earliest_ms=None if evidence.follows_patient else oldest_ms)
            if frame.once:
                subject.checked_ms = stamp.arrived_ms
            self._publisher.offer(self._devices[frame.device], subject, evidence, replace(frame, stamp=stamp))
            self._on_frame(frame, subject)
