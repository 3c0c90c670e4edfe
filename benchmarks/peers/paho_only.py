"""The baseline: paho's `loop_forever`, only parsing the JSON."""

import json
import sys
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion


def subscriber(handle: Callable[[MQTTMessage], object]) -> Client:
    """It says `ready` once subscribed, and `done` after the last message."""
    left = int(sys.argv[3])

    def on_message(_: Any, __: Any, message: MQTTMessage) -> None:
        nonlocal left
        handle(message)
        left -= 1
        if not left:
            print("done", flush=True)

    client = Client(CallbackAPIVersion.VERSION2)
    client.on_subscribe = lambda *_: print("ready", flush=True)
    client.on_message = on_message
    client.connect("127.0.0.1", int(sys.argv[1]))
    client.subscribe("icu/+/vitals", 1)
    return client


if __name__ == "__main__":
    subscriber(lambda message: json.loads(message.payload)).loop_forever()
