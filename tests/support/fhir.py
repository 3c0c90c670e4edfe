"""FHIR validators and a FHIR server that others wrote. Each Node process starts once, at first use."""

import atexit
import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener
from uuid import uuid4

import fhirkit

from tests.support import needs

SCRIPTS = Path(__file__).with_name("medplum")
PROFILES = {"8867-4": "heartrate", "9279-1": "resprate", "2708-6": "oxygensat", "8310-5": "bodytemp", "85354-9": "bp"}
PROFILES["29463-7"] = "bodyweight"
STATUSES = ("preliminary", "final", "entered-in-error")


def assert_valid(observations):
    assert observations, "there is nothing to validate"
    faults = [
        (each.get("code"), found) for each, found in zip(observations, complaints(observations), strict=True) if found
    ]
    assert not faults, faults


def complaints(observations):
    """For each Observation, what Medplum, fhirkit and ucumvert hold against it, and what all three overlook."""
    validator = _node("validate.mjs")
    print(json.dumps(observations), file=validator.stdin, flush=True)
    verdicts = json.loads(validator.stdout.readline())
    return [
        [*filter(None, [verdict]), *map(str, fhirkit.validate(json.dumps(each))), *_bad_units(each), *_overlooked(each)]
        for each, verdict in zip(observations, verdicts, strict=True)
    ]


@dataclass(frozen=True)
class Medplum:
    url: str

    def create_patient(self, system, value):
        """Returns the reference to the new Patient."""
        patient = {"resourceType": "Patient", "identifier": [{"system": system, "value": value}]}
        return f"Patient/{self.request('Patient', patient)['id']}"

    def observations(self):
        found = []
        while page := self.request(f"Observation?_count=1000&_offset={len(found)}").get("entry"):
            found += [entry["resource"] for entry in page]
        return found

    def request(self, path, resource=None):
        request = Request(f"{self.url}/{path}", resource and json.dumps(resource).encode())
        with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
            return json.load(response)


@contextmanager
def medplum_server():
    """An empty server. It stores whatever it is given, so pass what it holds to `assert_valid`."""
    yield Medplum(f"http://127.0.0.1:{_server_port()}/{uuid4().hex}")


@cache
def _server_port():
    return int(_node("serve.mjs").stdout.readline())


@cache
def _node(script):
    node = needs.program("node")
    if not (SCRIPTS / "node_modules").is_dir():
        needs.unavailable("needs `npm ci` in tests/support/medplum")
    process = subprocess.Popen(
        [node, SCRIPTS / script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    )
    atexit.register(process.communicate)
    return process


@cache
def _ucum_parser():
    from ucumvert import get_ucum_parser  # Slow to import.

    return get_ucum_parser()


@cache
def _is_ucum(code):
    from lark import LarkError

    try:
        return bool(_ucum_parser().parse(code))
    except LarkError:
        return False


def _bad_units(observation):
    parts = [observation, *observation.get("component", [])]
    codes = [part["valueQuantity"].get("code", "") for part in parts if "valueQuantity" in part]
    return [f"{code!r} is not UCUM" for code in codes if not _is_ucum(code)]


def _overlooked(observation):
    """Medplum applies only the profile that a resource claims, and none of the three reads `status`."""
    if observation.get("status") not in STATUSES:
        yield "wrong status"
    claimed = [url.rpartition("/")[2] for url in observation.get("meta", {}).get("profile", [])]
    for coding in observation["code"]["coding"]:
        if (profile := PROFILES.get(coding["code"])) and profile not in claimed:
            yield f"does not claim the profile {profile}"
