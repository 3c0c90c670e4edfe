"""A ward of the real process, with an ADT feed and three receivers. The tests and the recording script both run it."""

import json
import shutil
import threading
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template

from hl7.client import MLLPClient

from tests.support.hl7 import Hl7Server
from tests.support.mosquitto import Mosquitto
from tests.support.process import Vitalgate
from tests.support.waiting import free_port, wait_for

RELEASE = Path(__file__).with_name("247900f")
START = int(datetime(2025, 3, 1, 10, tzinfo=UTC).timestamp())
"""Every `second` below counts from here."""
MARKER_BED = "99"


def iso(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat()


class FhirServer(ThreadingHTTPServer):
    """Keeps each Bundle's bytes, which a real server would not. `answer` is "AA", "AR" or "stall", as in Hl7Server."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _FhirHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer, self.payloads = "AA", []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _FhirHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply({"resourceType": "CapabilityStatement"})

    def do_POST(self):
        payload, answer = self.rfile.read(int(self.headers["Content-Length"])), self.server.answer
        self.server.payloads.append(payload)
        if answer == "stall":
            self.rfile.read()  # until the sender hangs up
            return
        entries = [{"response": {"status": "201" if answer == "AA" else "422"}} for _ in json.loads(payload)["entry"]]
        self._reply({"resourceType": "Bundle", "type": "batch-response", "entry": entries})

    def _reply(self, resource):
        self.send_response(200)
        self.send_header("Content-Type", "application/fhir+json")
        self.end_headers()
        self.wfile.write(json.dumps(resource).encode())

    def log_message(self, *_):
        pass


class Ward:
    def __init__(self, vitalgate, broker, receivers):
        self.vitalgate, self.broker, self.receivers = vitalgate, broker, receivers
        self.adt_port, self.web_port = free_port(), free_port()

    def start(self, env=None):
        self.vitalgate.start(env=env).wait_until_subscribed()
        wait_for(lambda: self.vitalgate.status()["adt"]["state"] == "listening")

    def json(self, *words, expect=0):
        return json.loads(self.vitalgate.run(*words, "--json", expect=expect))

    def adt(self, event, patient, bed, second, merged=None):
        """The same arguments give the same bytes, and so a repeat."""
        time = f"{datetime.fromtimestamp(START + second, UTC):%Y%m%d%H%M%S%z}"
        segments = [
            f"MSH|^~\\&|HIS|GH|VG|ICU|{time}||ADT^{event}|{event}-{patient}-{second}|P|2.5",
            f"EVN|{event}|{time}|||clerk",
            f"PID|1||{patient}^^^GH^MR~N{patient}^^^STATE^SS||TËST^{patient}||19470823|F{'|' * 10}ACCOUNT-{patient}",
            f"MRG|{merged}^^^GH^MR" if merged else f"PV1|1|I|ICU^{bed}{'|' * 16}VISIT-{patient}",
        ]
        with MLLPClient("127.0.0.1", self.adt_port) as client:
            assert b"MSA|AA" in client.send_message("\r".join(segments))

    def measure(self, bed, *seconds, **values):
        self.broker.publish(f"icu/{bed}/vitals", *({"time": START + second, **values} for second in seconds))

    def answer(self, answer):
        for receiver in self.receivers.values():
            receiver.answer = answer

    def drain(self, second):
        """Waits until all that was published has been answered, by sending one more reading behind it."""
        self.wait_for_empty_queues()  # so that no earlier marker is taken for this one
        seen = {name: len(receiver.payloads) for name, receiver in self.receivers.items()}
        self.measure(MARKER_BED, second, hr=60)
        marker = f"ICU^{MARKER_BED}".encode()
        wait_for(lambda: all(marker in b"".join(self.receivers[name].payloads[n:]) for name, n in seen.items()))
        self.wait_for_empty_queues()

    def wait_for_empty_queues(self):
        wait_for(lambda: not any(each["queued"] for each in self.vitalgate.status()["destinations"].values()))

    def take_received(self):
        """What each receiver has got since the last call, in order."""
        received = {name: [each.decode() for each in receiver.payloads] for name, receiver in self.receivers.items()}
        for receiver in self.receivers.values():
            receiver.payloads.clear()
        return received


@contextmanager
def open_ward(folder):
    """Configured, with the daemon not yet started."""
    shutil.copytree(RELEASE / "ward", folder / "site")
    vitalgate = Vitalgate(folder / "site")
    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(folder / "broker"))
        servers = {"pcd": Hl7Server(), "oru": Hl7Server(), "fhir": FhirServer()}
        ward = Ward(vitalgate, broker, {name: stack.enter_context(server) for name, server in servers.items()})
        stack.callback(vitalgate.kill)
        urls = {name: server.url for name, server in servers.items()}
        ports = {"adt_port": ward.adt_port, "web_port": ward.web_port}
        vitalgate.configure(Template(vitalgate.file.read_text()).substitute(urls | ports, broker=broker.url))
        yield ward
