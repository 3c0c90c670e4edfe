"""The plain way: paho, a gate, and hl7apy for every message that passes it. No store and no rules."""

import json
import socket
import sys

from hl7apy.core import Message
from paho.mqtt.client import MQTTMessage

from benchmarks.peers.paho_only import subscriber

last_sent: dict[str, int] = {}


def forward(mqtt: MQTTMessage) -> None:
    values = json.loads(mqtt.payload)
    time = values.pop("time")
    if time - last_sent.get(mqtt.topic, 0) < 60:
        return
    last_sent[mqtt.topic] = time
    message = Message("ORU_R01", version="2.6")
    message.msh.msh_9, message.msh.msh_10 = "ORU^R01^ORU_R01", str(time)
    result = message.add_group("ORU_R01_PATIENT_RESULT")
    result.add_group("ORU_R01_PATIENT").pid.pid_3 = mqtt.topic.split("/")[1]
    order = result.add_group("ORU_R01_ORDER_OBSERVATION")
    order.obr.obr_4 = "VITALS"
    for number, (channel, value) in enumerate(values.items(), 1):
        row = order.add_group("ORU_R01_OBSERVATION").add_segment("OBX")
        row.obx_1, row.obx_2, row.obx_3, row.obx_5, row.obx_11 = str(number), "NM", channel, str(value), "R"
    engine.sendall(message.to_mllp().encode())
    engine.recv(4096)


if __name__ == "__main__":
    engine = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
    subscriber(forward).loop_forever()
