"""Stand-ins for the FHIR APIs of three EHRs. Each enforces the rules that its vendor has published, and no others."""

import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

MRN, CSN = "urn:oid:2.999.1", "urn:oid:2.999.2"
LOINC = "http://loinc.org"


class Refusal(Exception):
    def __init__(self, status, code="invalid", **issue):
        self.status = status
        self.body = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": code, **issue}]}


class Ehr:
    """Takes single Observations, drops their identifiers, and would store a repeat twice.

    `lose_answers` holds the numbers of the creates, from 1, that are stored and then left unanswered.
    """

    batch_status = 405

    def __init__(self):
        self.resources = {"Patient": [], "Encounter": [], "Observation": []}
        self.lose_answers, self.creates = set(), 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.ehr = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/r4"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def observations(self):
        return self.resources["Observation"]

    def admit(self, mrn, visit=None):
        self.resources["Patient"].append({"id": f"p-{mrn}", "identifier": [{"system": MRN, "value": mrn}]})
        if visit:
            self.open_visit(mrn, visit)

    def open_visit(self, mrn, visit):
        identifier, subject = [{"system": CSN, "value": visit}], {"reference": f"Patient/p-{mrn}"}
        self.resources["Encounter"].append({"id": f"e-{visit}", "identifier": identifier, "subject": subject})

    def metadata(self):
        def resource(name, *parameters):
            interactions = [{"code": "search-type"}] + [{"code": "create"}] * (name == "Observation")
            return {"type": name, "interaction": interactions, "searchParam": [{"name": it} for it in parameters]}

        resources = [resource("Observation", "patient", "code", "date")]
        resources += [resource("Patient", "identifier"), resource("Encounter", "identifier")]
        rest = [{"mode": "server", "resource": resources}]
        return {"resourceType": "CapabilityStatement", "fhirVersion": "4.0.1", "rest": rest}

    def search(self, kind, query):
        if kind != "Observation":
            system, _, value = query["identifier"][0].rpartition("|")
            wanted = [{"system": each, "value": value} for each in ([system] if system else [MRN, CSN])]
            found = [it for it in self.resources[kind] if it["identifier"][0] in wanted]
        elif "identifier" in query:
            raise Refusal(400, "not-supported")
        else:
            since, until = (datetime.fromisoformat(it[2:]) for it in query["date"])
            codes = {token.rpartition("|")[2] for token in query["code"][0].split(",")}
            found = [
                it
                for it in self.observations
                if it["subject"]["reference"] == f"Patient/{query['patient'][0]}"
                and codes & {coding["code"] for coding in it["code"]["coding"]}
                and since <= datetime.fromisoformat(it["effectiveDateTime"]) < until
            ]
        entries = [{"resource": {"resourceType": kind} | it} for it in found]
        return {"resourceType": "Bundle", "type": "searchset", "total": len(found), "entry": entries}

    def create(self, observation):
        if not self._has("Patient", observation["subject"]):
            raise Refusal(422)
        self.judge(observation)
        kept = {name: value for name, value in observation.items() if name not in ("identifier", "device")}
        self.observations.append(kept | {"id": f"o{len(self.observations)}"})

    def judge(self, observation):
        """Raises the Refusal that the EHR would give."""

    def _has(self, kind, element):
        return element.get("reference") in [f"{kind}/{it['id']}" for it in self.resources[kind]]


class Epic(Ehr):
    ROWS = (("8", "8867-4"), ("10", "2708-6"), ("301", "59408-5"), ("5", "85354-9"), ("6", "8310-5"))
    """Each flowsheet row's id, and the LOINC code that also leads to it."""

    def judge(self, observation):
        def error(number, **issue):
            return Refusal(400, "processing", details={"coding": [{"code": number}]}, **issue)

        if not self._has("Encounter", observation.get("encounter", {})):
            raise error("59189", expression=["encounter"])
        if len(self._rows(observation)) != 1:
            raise error("59188")
        if any(self._cell(it) == self._cell(observation) for it in self.observations):
            raise error("59189", expression=["code/instant"])

    def _rows(self, observation):
        return {row for row in self.ROWS for coding in observation["code"]["coding"] if coding["code"] in row}

    def _cell(self, observation):
        return observation["encounter"]["reference"], self._rows(observation), observation["effectiveDateTime"]


class OracleHealth(Ehr):
    batch_status = 422

    def judge(self, observation):
        categories = [it["coding"][0]["code"] for it in observation.get("category", [])]
        is_panel = observation["code"]["coding"][0]["code"] == "85354-9"
        [performer] = observation.get("performer", [{}])
        functions = [it["valueCodeableConcept"]["coding"][0]["code"] for it in performer.get("extension", [])]
        if not (
            observation["status"] in ("final", "amended", "corrected")
            and categories in (["vital-signs"], ["laboratory"])
            and "effectiveDateTime" in observation
            and ("component" if is_panel else "valueQuantity") in observation
            and (is_panel or "component" not in observation)
            and performer.get("reference", "").startswith("Practitioner/")
            and functions == ["LA"]
        ):
            raise Refusal(422, "business-rule")


class OpenMrs(Ehr):
    def judge(self, observation):
        if not self.concept(observation):
            raise Refusal(422)

    def concept(self, observation):
        """The first coding that maps to a concept. One with no system is a concept's own id."""
        mapped = {(LOINC, "8867-4"): "5087"} | {(None, own): own for own in ("5085", "5086", "5087", "5092")}
        codings = [(it.get("system"), it["code"]) for it in observation["code"]["coding"]]
        return next((mapped[it] for it in codings if it in mapped), None)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        ehr, url = self.server.ehr, urlsplit(self.path)
        kind = url.path.removeprefix("/r4/")
        try:
            self._answer(200, ehr.metadata() if kind == "metadata" else ehr.search(kind, parse_qs(url.query)))
        except Refusal as refusal:
            self._answer(refusal.status, refusal.body)

    def do_POST(self):
        ehr, body = self.server.ehr, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            if self.path != "/r4/Observation":
                raise Refusal(ehr.batch_status, "not-supported")
            ehr.creates += 1
            ehr.create(body)
        except Refusal as refusal:
            self._answer(refusal.status, refusal.body)
        else:
            if ehr.creates not in ehr.lose_answers:
                self._answer(201, None)

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def log_message(self, *_):
        pass
