"""A FHIR server with bad habits. It shares no code with the daemon."""

import json
import operator
import sys
import threading
from collections import Counter, defaultdict
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

HABITS = {"prompt": 970, "stores and hangs up": 15, "hangs up": 5, "503": 10}
"""How often in a thousand writes."""
_COMPARISONS = {"ge": operator.ge, "gt": operator.gt, "le": operator.le, "lt": operator.lt}


class MoodyFhirServer:
    """In a batch it honours `ifNoneExist`. An Observation that is posted alone is stored however often it comes."""

    def __init__(self, random):
        self.habits = Counter()
        self.behaves = False
        self._random, self._lock = random, threading.Lock()
        self._by_patient, self._conditions = defaultdict(list), set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fhir = self
        self._server.handle_error = self._on_error
        self.url = f"http://127.0.0.1:{self._server.server_port}/fhir"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def observations(self):
        return [observation for stored in self._by_patient.values() for observation in stored]

    def search(self, kind, query):
        if kind == "Patient":
            system, value = query["identifier"][0].split("|")
            return [{"resourceType": kind, "id": value, "identifier": [{"system": system, "value": value}]}]
        codes = {token.rpartition("|")[2] for token in query["code"][0].split(",")}
        bounds = [(_COMPARISONS[it[:2]], datetime.fromisoformat(it[2:])) for it in query["date"]]
        with self._lock:
            stored = list(self._by_patient[f"Patient/{query['patient'][0].removeprefix('Patient/')}"])
        return [
            it
            for it in stored
            if all(compare(datetime.fromisoformat(it["effectiveDateTime"]), bound) for compare, bound in bounds)
            and codes & {coding["code"] for coding in it["code"]["coding"]}
        ]

    def write(self, resource):
        """Gives the status and body to answer with, or None to hang up."""
        with self._lock:
            habit = "prompt" if self.behaves else self._random.choices(list(HABITS), HABITS.values())[0]
            self.habits[habit] += 1
            if habit in ("hangs up", "503"):
                return (503, {}) if habit == "503" else None
            if resource["resourceType"] == "Bundle":
                answers = [{"response": {"status": self._create_once(entry)}} for entry in resource["entry"]]
                answer = 200, {"resourceType": "Bundle", "type": "batch-response", "entry": answers}
            else:
                answer = 201, self._store(resource)
        return answer if habit == "prompt" else None

    def _create_once(self, entry):
        if (condition := entry["request"]["ifNoneExist"]) in self._conditions:
            return "200 OK"
        self._conditions.add(condition)
        self._store(entry["resource"])
        return "201 Created"

    def _store(self, observation):
        stored = self._by_patient[observation["subject"]["reference"]]
        stored.append(observation | {"id": f"{len(stored)}"})
        return stored[-1]

    def _on_error(self, *arguments):
        """A daemon that is killed breaks off its request. Any other error is shown."""
        if not isinstance(sys.exception(), OSError | json.JSONDecodeError):
            ThreadingHTTPServer.handle_error(self._server, *arguments)


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        url = urlsplit(self.path)
        if (kind := url.path.rpartition("/")[2]) == "metadata":
            return self._answer(404, {})
        entries = [{"resource": it} for it in self.server.fhir.search(kind, parse_qs(url.query))]
        return self._answer(
            200, {"resourceType": "Bundle", "type": "searchset", "total": len(entries), "entry": entries}
        )

    def do_POST(self):
        if answer := self.server.fhir.write(json.loads(self.rfile.read(int(self.headers["Content-Length"])))):
            self._answer(*answer)
        else:
            self.close_connection = True

    def log_message(self, *_):
        pass

    def _answer(self, status, resource):
        body = json.dumps(resource).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/fhir+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
