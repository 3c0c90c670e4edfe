"""Uses the release's configuration, plug-ins, commands and routes. As in `scenarios`, each gives what came of it."""

import json
import os
import re
import shutil
import subprocess
from string import Template
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from prometheus_client.parser import text_string_to_metric_families

from tests.compatibility.ward import MARKER_BED, RELEASE, START
from tests.support.process import COMMAND

WITH_PLUGINS = {"PYTHONPATH": str(RELEASE / "plugins")}


def run(*words, cwd=None, expect=(0,)):
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, env=os.environ | WITH_PLUGINS, cwd=cwd)
    assert done.returncode in expect, done.stdout + done.stderr
    return done.stdout


def flags_in(help_text):
    plain = re.sub(r"\x1b\[[\d;]*m", "", help_text)
    return sorted(" ".join(re.findall(r"^[│ *]{1,6}((?:--?[a-z][\w-]*,? +)+)", plain, re.MULTILINE)).split())


def use_every_key(folder):
    """Checks the configuration, and replays its rules and decodes with its plug-in driver."""
    site = shutil.copytree(RELEASE / "every-key", folder / "every-key")
    _write_secrets(site)
    (site / "capture.bin").write_bytes(_meter_frame(0, 72))
    run("check", "-c", site / "vitalgate.toml")
    replay = ("recording.csv", "--rules", "rules.toml", "--bed", "ICU^01", "-c", "vitalgate.toml")
    decode = ("capture.bin", "--driver", "ward-meter", "--option", "every=2s", "--format", "bytes")
    return {
        command: [json.loads(line) for line in run(command, *words, "--json", cwd=site).splitlines()]
        for command, words in (("replay", replay), ("decode", decode))
    }


def run_with_plugins(ward):
    """Charts through the plug-ins, and then reads the status, the metrics and the other routes."""
    site = ward.vitalgate
    meter = Template((RELEASE / "plugins/vitalgate.toml").read_text()).substitute(broker=ward.broker.url)
    site.configure(site.file.read_text() + meter)
    shutil.copy(RELEASE / "plugins/rules.toml", site.folder)
    ward.start(WITH_PLUGINS)
    ward.adt("A01", "M", MARKER_BED, 0)
    ward.adt("A01", "A", "01", 0)
    ward.broker.publish("meter/01", *(_meter_frame(second, hr) for second, hr in enumerate((70, 90, 95, 140), 1)))
    ward.drain(100)
    metrics = text_string_to_metric_families(_get(ward, "/metrics")[1])
    return {
        "messages": ward.take_received(),
        "status": json.loads(run("status", "--json", "-c", site.file, expect=(0, 1))),
        "routes": {route: _get(ward, route)[0] for route in ("/", "/metrics", "/healthz")},
        "metrics": sorted(_described(family) for family in metrics if family.name.startswith("vitalgate_")),
    }


def _described(family):
    return " ".join([family.name, family.type, *sorted({label for each in family.samples for label in each.labels})])


def _meter_frame(second, hr):
    body = b"%d,%d" % ((START + second) * 1000, hr)
    return b"$%s*%02X\n" % (body, sum(body) % 256)


def _get(ward, route):
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{ward.web_port}{route}", timeout=30) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, ""


def _write_secrets(site):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(site / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(site / "cert.pem")
    certificate.private_key_pem.write_to_path(site / "key.pem")
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (site / "smart.pem").write_bytes(ec.generate_private_key(ec.SECP384R1()).private_bytes(*form))
    (site / "secret").write_text("made-up-for-this-test\n")
