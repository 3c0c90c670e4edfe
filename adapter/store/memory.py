"""The former names of `pipeline_state`, until nothing imports them."""

from adapter.store.pipeline_state import KnownDevice, known_devices, last_events, latest_time
from adapter.store.pipeline_state import load as recall

__all__ = ["KnownDevice", "known_devices", "last_events", "latest_time", "recall"]
