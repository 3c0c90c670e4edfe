import re
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from tests.support.hl7 import assert_valid
from tests.support.needs import ROOT

MQTT = '[devices.a]\ndriver = "json"\nurl = "mqtt://127.0.0.1"\ntopic = "a"\nbed = "A"\n'
SERIAL = '[devices.s]\ndriver = "masimo-ascii"\nurl = "/dev/serial/by-id/x"\nbed = "S"\n'
ENGINE = '[destinations.e]\nformat = "hl7-pcd"\nurl = "mllp://127.0.0.1:2575"\n'
TLS_ENGINE = ENGINE.replace("mllp:", "mllps:")
FHIR = '[destinations.f]\nformat = "fhir"\nurl = "https://127.0.0.1/r4"\npatient_system = "urn:oid:2.999.1"\n'
LOGIN = 'username = "u"\npassword_file = "{}"\n'

MISTAKES = [
    ("facilty = 'X'", "unknown key 'facilty'; did you mean 'facility'?"),
    (ENGINE + "scores = ['news2']", "destinations.e: unknown key 'scores'; the top-level key of that name goes above"),
    (FHIR + "auth.type = 'oauth'", "destinations.f.auth: 'type' must be one of 'bearer', 'basic', 'oauth2', 'smart'"),
    ("facility = X", "not valid TOML"),
    ("facility = 'X'".encode("utf-16"), "not UTF-8 text"),
    ("rules = 'adult'", "rules: must be a list"),
    ("timezone = 'europe/berlin'", "timezone: 'europe/berlin' is not a time zone; did you mean 'Europe/Berlin'?"),
    ('state_dir = "\\u0000"', "state_dir: '\\x00' has a control character"),
    ("state_dir = 3", "state_dir: write a path"),
    ("[[devices]]", "devices: must be a table"),
    ("[destinations]\nformat = 'fhir'", "destinations.format: must be a table"),
    ("[web]\nlisten = 'a..b:80'", "web.listen: 'a..b:80' is not an address"),
    (MQTT.replace("json", "jsno"), "devices.a.driver: no driver named 'jsno' is installed; did you mean 'json'?"),
    (MQTT.replace("127.0.0.1", "a..b"), "devices.a.url: write it as mqtt://HOST:PORT"),
    (MQTT.replace("127.0.0.1", "127.0.0.1:99999"), "devices.a.url: Port out of range"),
    (MQTT.replace('bed = "A"', ""), "devices.a: bed is required"),
    (MQTT.replace('"A"', '"{bed}"'), "devices.a: {bed} is not a level of its topic"),
    (MQTT + "baud = 9600", "devices.a: baud does not apply"),
    (MQTT + "rename.x = 'spo3'", "devices.a.rename: unknown channel 'spo3'"),
    (MQTT + LOGIN.format("gone"), "devices.a.password_file: FOLDER/gone: No such file"),
    (MQTT + LOGIN.format("empty"), "devices.a.password_file: FOLDER/empty: the file is empty"),
    (MQTT + LOGIN.format("credential:../x"), "devices.a.password_file: write the path of a file"),
    (
        MQTT + MQTT.replace('a"', 'b"').replace("a]", "b]").replace("127.0.0.1", "localhost:1883"),
        "devices.b: it would take over the MQTT session of a",
    ),
    (SERIAL + SERIAL.replace(".s]", ".t]"), "devices.t: it reads the same url as s"),
    (SERIAL.replace("/dev/serial/by-id/x", "listen://127.0.0.1:1") + "peer = 'monitor'", "devices.s.peer: 'monitor'"),
    (ENGINE + "min_interval = 60", "destinations.e.min_interval: 60 is not a duration"),
    (ENGINE + "channels = []", "destinations.e.channels: it names nothing to chart"),
    (ENGINE + "gate.hr.deadband = 2", "destinations.e.gate.hr: deadband needs on_change"),
    (TLS_ENGINE + "tls.ca_file = 'words'", "destinations.e: tls.ca_file: FOLDER/words: certificates and keys must be"),
    (FHIR + "auth = {type = 'bearer', token_file = 'words'}", "destinations.f: FOLDER/words: must hold the token"),
    ("[patients]\ntls.cert_file = 'words'", "patients: tls.cert_file and key_file cannot be loaded"),
]

ADVICE = [
    (MQTT.replace(".a]", '."m-{device}"]'), "warning: devices.m-{device}.bed: all its devices are charted at A;"),
    (SERIAL.replace("serial/by-id/x", "ttyUSB0"), "warning: devices.s.url: /dev/ttyUSB0 can be another bed's"),
    (SERIAL.replace("/dev/serial/by-id/x", "listen://127.0.0.1:1"), "warning: devices.s.url: whatever connects"),
    (ENGINE.replace("127.0.0.1", "engine.example"), "warning: destinations.e.url: it crosses the network unencrypted"),
    (SERIAL + ENGINE + "channels = ['hr', 'spo2']", "marks them): spo2\n"),
    ("[patients]\nadt_listen = '0.0.0.0:2576'", "warning: patients.adt_listen: any host"),
    (MQTT, "warning: destinations: there are none"),
    (MQTT + LOGIN.format("words"), "warning: devices.a.password_file: every user can read"),
    (MQTT + LOGIN.format("credential:mqtt"), "note: devices.a.password_file: credential:mqtt is not checked here"),
    (TLS_ENGINE + "tls.cert_file = 'credential:c'", "note: destinations.e.tls.cert_file: credential:c"),
    (FHIR + "auth = {type = 'bearer', token_file = 'credential:t'}", "note: destinations.f.auth.token_file"),
]


@pytest.fixture(autouse=True)
def _files_beside(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "words").write_text("two words")
    (tmp_path / "words").chmod(0o644)


@pytest.mark.parametrize(("config", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named_with_file_key_and_cause(command, file, config, message):
    output = command("check", config=config, expect=2)
    assert output.startswith(f"{file}: {message.replace('FOLDER', str(file.parent))}")


@pytest.mark.parametrize(("config", "message"), ADVICE, ids=[message for _, message in ADVICE])
def test_advice_does_not_fail_the_check(command, config, message):
    assert message in command("check", config=config)


def test_a_sound_configuration_gets_no_warning_and_a_valid_sample(command, tmp_path):
    output = command("check", config=f"\ufeff{MQTT}{SERIAL}{ENGINE}channels = ['hr']\n".replace("\n", "\r\n"))
    assert "warning" not in output
    assert_valid("\r".join(re.findall(r"^    (.+)", output, re.MULTILINE)).encode())


@pytest.mark.parametrize("bed", ['bed = "A^{device}"', 'patient_from = "association"'])
def test_devices_that_have_beds_of_their_own_or_none_get_no_warning(command, bed):
    assert "charted at" not in command("check", config=MQTT.replace(".a]", '."m-{device}"]').replace('bed = "A"', bed))


def test_a_missing_configuration_is_named_with_the_ways_to_give_one(command):
    assert "No such file or directory; name the configuration with -c FILE" in command("check", expect=2)


def test_probing_a_port_without_a_driver_asks_for_one(command):
    assert "If 'tty0' is a port, add --driver" in command("probe", "tty0", config=MQTT, expect=2)


def test_under_systemd_a_missing_credential_is_an_error(command, monkeypatch, tmp_path):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert "note" not in command("check", config=MQTT + LOGIN.format("credential:words")).replace(str(tmp_path), "")
    assert "mqtt: No such file" in command("check", config=MQTT + LOGIN.format("credential:mqtt"), expect=2)


def test_certificates_are_checked_for_their_key_and_their_age(command, tmp_path):
    authority, until = trustme.CA(), datetime.now(UTC) + timedelta(days=3)
    ours, other = authority.issue_cert("box", not_after=until), authority.issue_cert("other")
    ours.cert_chain_pems[0].write_to_path(tmp_path / "cert")
    config = TLS_ENGINE + "tls = {cert_file = 'cert', key_file = 'key'}"
    ours.private_key_pem.write_to_path(tmp_path / "key")
    assert f"tls.cert_file: the certificate expires on {until:%F}" in command("check", config=config)
    other.private_key_pem.write_to_path(tmp_path / "key")
    assert "the key does not belong to the certificate" in command("check", expect=2)


def test_the_manuals_example_passes(command, tmp_path):
    example = re.search(r"```toml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(), re.DOTALL)[1]
    (tmp_path / "icu-rules.toml").write_text('[rules.slow]\nsteps = [{ when = "hr < 50", for = "15s" }]')
    output = command("check", config=example)
    assert "ORU^R01" in output and '"resourceType": "Bundle"' in output


def test_init_writes_a_file_that_passes_and_never_overwrites(command, file, tmp_path):
    command("init")
    assert "is valid" in command("check")
    uncommented = re.sub(r"(?m)^# (?=\[|\w+ = )", "", file.read_text())
    assert "(device entries: 2, destinations: 2" in command("check", config=uncommented)
    assert "File exists" in command("init", expect=2)
    assert file.read_text() == uncommented
    command("init", tmp_path / "new" / "icu.toml")
    assert 'state_dir = "icu-state"' in (tmp_path / "new" / "icu.toml").read_text()


def test_a_rule_file_without_rules_gets_a_warning(command, tmp_path):
    (tmp_path / "site.toml").write_text("# [rules.mine]")
    assert "site.toml has no rules" in command("check", config='rules = ["site.toml"]')


def test_a_device_that_would_lose_its_values_for_lack_of_an_option_gets_a_warning(command):
    config = '[devices.a]\ndriver = "sentec"\nurl = "/dev/a"\nbed = "1"\n'
    assert "warning: devices.a.options.co2_unit: without it no CO2 is charted" in command("check", config=config)
    assert "co2_unit" not in command("check", config=config + 'options.co2_unit = "kPa"')


def test_only_channels_that_the_devices_can_give_are_named_for_review(command):
    config = """
        devices.a = { driver = "nellcor-ascii", url = "/dev/a", bed = "1", rename.pulse = "pulse_any" }
        destinations.engine = { format = "hl7-pcd", url = "mllp://127.0.0.1:1" }
    """
    [line] = [line for line in command("check", config=config).splitlines() if "clinical review" in line]
    named = set(line.rpartition(": ")[2].split(", "))
    assert {"spo2", "pulse_any"} <= named and not named & {"pulse", "nibp_sys", "temp"}


@pytest.mark.parametrize(
    ("device", "given", "never"),
    [
        ('driver = "ge-s5"', {"spo2", "nibp_sys", "abp_mean", "temp"}, {"weight", "rr_pleth"}),
        ('driver = "philips-intellivue"', {"spo2", "nibp_sys", "abp_mean", "temp"}, {"weight", "rr_pleth"}),
        ('driver = "hl7-monitor", options.family = "mindray-pds"', {"spo2", "nibp_sys"}, {"weight", "rr_pleth"}),
    ],
)
def test_a_monitor_has_only_the_channels_of_its_tables_named_for_review(command, device, given, never):
    def named(device):
        config = f"""
            devices.a = {{ {device}, url = "socket://127.0.0.1:1", bed = "1" }}
            destinations.engine = {{ format = "hl7-pcd", url = "mllp://127.0.0.1:1" }}
        """
        [line] = [line for line in command("check", config=config).splitlines() if "clinical review" in line]
        return set(line.rpartition(": ")[2].split(", "))

    assert given <= named(device) <= named('driver = "json"') - never
    assert never <= named('driver = "json"')


PICKING = """
    devices.monitor = { driver = "nellcor-ascii", url = "/dev/a", bed = "1" }
    [destinations.engine]
    format = "hl7-pcd"
    url = "mllp://127.0.0.1:1"
    pick = "median"
    gate.abp_sys.pick = "last"
    group_by = "bed"
    prefer.spo2 = ["mon*", "oximetre"]
    min_priority = "high"
"""


@pytest.mark.parametrize("words", [("check",), ("spec", "engine")])
def test_check_and_spec_say_which_samples_and_events_a_destination_gets(command, words):
    output = command(*words, config=PICKING)
    for phrase in ("the median sample", "the last sample", "all of a patient's devices", "oximetre", "high priority"):
        assert phrase in output


def test_a_preferred_device_that_does_not_exist_is_warned_of(command):
    warnings = re.findall(r"prefer\.spo2: (.*) matches no device", command("check", config=PICKING))
    assert warnings == ["'oximetre'"]


def test_the_parts_of_a_pressure_cannot_have_different_picks(command):
    assert "give them one pick" in command("check", config=PICKING + 'gate.abp_dia.pick = "median"', expect=2)
