"""JSON, a change of format and a standby, through the real daemon."""

import json
from contextlib import ExitStack

from tests.support.hl7 import Hl7Server, readings
from tests.support.mosquitto import Mosquitto
from tests.support.process import ward_config
from tests.support.waiting import free_port, wait_for


def test_an_unanswered_hl7_message_arrives_as_json_once_the_format_has_changed(vitalgate, broker, engine, tmp_path):
    engine.answer = "stall"
    vitalgate.configure(ward_config(broker.url, engine.url, 'send = ["vitals"]')).start().wait_until_subscribed()
    broker.publish("icu/07/vitals", {"hr": 72, "vent_mode": "PCV"})
    wait_for(lambda: engine.payloads)
    with ExitStack() as stack:
        research = stack.enter_context(Mosquitto(tmp_path / "research"))
        received = research.subscribe(stack)
        keys = 'send = ["vitals"]\ntopic = "out/{bed.2}"'
        vitalgate.configure(ward_config(broker.url, research.url, keys, format_name="json")).reload()
        [(topic, _, _, payload)] = wait_for(lambda: received)
        message = json.loads(payload)
        assert (topic, [it["value"] for it in message["observations"]]) == ("out/07", [72, "PCV"])
        assert message["id"] != engine.messages[0]["MSH.F10"]
        assert "is reached; nothing was sent" in vitalgate.run("check", "--connect")


def test_status_says_when_the_standby_is_in_use(vitalgate, broker):
    with Hl7Server() as standby:
        config = ward_config(broker.url, f"mllp://127.0.0.1:{free_port()}", f'fallback_url = "{standby.url}"')
        vitalgate.configure(config).start().wait_until_subscribed()
        broker.publish("icu/07/vitals", {"hr": 72})
        assert readings(wait_for(lambda: standby.accepted)[0]) == {"147842": 72}
        assert vitalgate.destination()["cause"].startswith("on its standby: connection refused")
