"""A Node-RED flow: MQTT in, a gate, HL7 text, TCP out. No store and no rules."""

import json
import shutil
import subprocess
from pathlib import Path

from benchmarks.versions import BUILD

VERSION = "4.1.18"
_HOME = BUILD / "node-red"
_GATE = """
const seen = (context.get("seen") || 0) + 1;
context.set("seen", seen);
if (seen === COUNT) node.warn("done");
const { time, ...values } = msg.payload;
if (time - (context.get(msg.topic) || 0) < 60) return null;
context.set(msg.topic, time);
const rows = Object.entries(values).map(([name, value], i) => `OBX|${i + 1}|NM|${name}||${value}||||||R`);
const bed = msg.topic.split("/")[1];
const head = [`MSH|^~\\\\&|NR||||||ORU^R01^ORU_R01|${seen}|P|2.6`, `PID|||${bed}`, "OBR|1|||VITALS"];
return { payload: "\\x0b" + [...head, ...rows].join("\\r") + "\\r\\x1c\\r" };
"""


def command(folder: Path, broker_port: int, engine_port: int, count: int) -> list[str] | None:
    """Installs Node-RED under build/ on first use. None without npm."""
    program = _HOME / "node_modules" / ".bin" / "node-red"
    if not shutil.which("npm"):
        return None
    if not program.exists():
        install = ["npm", "install", "--silent", "--no-audit", "--prefix", str(_HOME), f"node-red@{VERSION}"]
        subprocess.run(install, check=True)
    flow: list[dict[str, object]] = [
        {"id": "broker", "type": "mqtt-broker", "broker": "127.0.0.1", "port": broker_port, "autoConnect": True},
        {"id": "tab", "type": "tab"},
        {"id": "in", "type": "mqtt in", "topic": "icu/+/vitals", "qos": "1", "datatype": "json", "broker": "broker"},
        {"id": "gate", "type": "function", "func": _GATE.replace("COUNT", str(count)), "outputs": 1},
        {"id": "out", "type": "tcp out", "beserver": "client", "host": "127.0.0.1", "port": engine_port},
    ]
    for node, wires in zip(flow[2:], ([["gate"]], [["out"]], []), strict=True):
        node |= {"z": "tab", "wires": wires}
    (folder / "flows.json").write_text(json.dumps(flow))
    settings = {"httpAdminRoot": False, "httpNodeRoot": False, "uiHost": "127.0.0.1", "telemetry": {"enabled": False}}
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)};")
    return [str(program), "--userDir", str(folder), "--settings", str(folder / "settings.js"), "flows.json"]
