"""The `sdc` driver against the provider of sdc11073, which we did not write. All of it stays on loopback."""

import gc
import gzip
import select
import socket
import threading
from contextlib import ExitStack, closing, suppress

import pytest
import trustme
from sdc11073.consumer.consumerimpl import SdcConsumer
from sdc11073.xml_types import pm_types

from adapter.core.errors import UsageError
from adapter.driver import Alarms, PatientId
from adapter.links.settings import Device
from adapter.links.stream.link import StreamLink
from adapter.links.stream.sdc import listener
from adapter.links.stream.transports import Opener
from adapter.simulation.player import Player
from adapter.simulation.sdc_provider import Provider
from tests.e2e.test_drivers import PATIENT, SPO2, SYSTOLIC, charted, messages, start, stored
from tests.support import fhir
from tests.support.waiting import free_port, wait_for


def certificates(folder, name, issuer, trusted=None):
    (trusted or issuer).cert_pem.write_to_path(folder / f"{name}-ca.pem")
    issuer.issue_cert(f"{name}.example").private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")
    (folder / f"{name}.pem").chmod(0o600)
    return {"ca_file": str(folder / f"{name}-ca.pem"), "cert_file": str(folder / f"{name}.pem")}


def device(url, **settings):
    return Device(driver="sdc", url=url, bed="B", **settings)


def admit(provider, patient_id):
    with provider.mdib.context_state_transaction() as transaction:
        transaction.disassociate_all("patient")
        state = transaction.mk_context_state("patient", set_associated=True)
        state.Identification = [pm_types.InstanceIdentifier("urn:oid:2.999", extension_string=patient_id)]
        state.Validator = [pm_types.InstanceIdentifier("urn:oid:2.999.2")]


def test_a_provider_reaches_both_charts_over_tls_and_again_after_it_has_died(vitalgate, engine, tmp_path):
    authority, url, patient = trustme.CA(), f"https://127.0.0.1:{free_port()}/monitor", dict(PATIENT)
    table = {"driver": "sdc", "url": url, "serial_number": "SIMULATED", "tls": certificates(tmp_path, "us", authority)}
    player = Player(device(url, tls=certificates(tmp_path, "device", authority)), lambda _: patient)
    with fhir.medplum_server() as server:
        reference = server.create_patient("urn:oid:2.999.1", "7")
        ehr = {"format": "fhir", "url": server.url, "patient_system": "urn:oid:2.999.1"}
        start(vitalgate, engine, {"sdc": table}, ehr=ehr)
        vitalgate.run("patient", "assign", "sdc", "7")
        with player:
            wait_for(lambda: len(charted(engine, "sdc", SPO2)) > 2)
            assert wait_for(lambda: stored(server.observations(), reference, SPO2)) == {88}
            assert "SpO2 low" in str(wait_for(lambda: messages(engine, "sdc", "R40"))[0])
            assert charted(engine, "sdc", SYSTOLIC) == [(142, "MDC_DIM_MMHG")]
        wait_for(lambda: vitalgate.device("sdc")["state"] == "down")
        patient["spo2"] = 95
        with player:
            wait_for(lambda: charted(engine, "sdc", SPO2)[-1][0] == 95)
    assert (player.complaints, vitalgate.device("sdc")["errors"]) == ([], {})


def test_the_patient_context_is_read_and_a_closed_connection_leaves_nothing_behind():
    config = device(f"http://127.0.0.1:{free_port()}/monitor")
    with closing(Provider(config)) as provider:
        threads = set(threading.enumerate())
        for patient_id in ("7", "8"):
            with closing(Opener(config).open()) as connection:
                driver = config.make_driver()
                admit(provider, patient_id)
                named = Alarms([], patient=(PatientId(patient_id, "urn:oid:2.999"),))
                wait_for(lambda driver=driver, named=named: named in list(driver.on_bytes(connection.read(), 0)))
        wait_for(lambda: set(threading.enumerate()) <= threads)
        gc.collect()
        assert not [each for each in gc.get_objects() if type(each) is SdcConsumer]


def is_hung_up(caller):
    return bool(select.select([caller], [], [], 0)[0])


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_idle_callers_are_capped_and_do_not_keep_the_providers_reports_out(tmp_path, monkeypatch, capfd, scheme):
    monkeypatch.setattr(listener, "FIRST_REPORT_S", 600)
    authority, url = trustme.CA(), f"{scheme}://127.0.0.1:{free_port()}/monitor"
    ours, theirs = (
        device(url, **({"tls": certificates(tmp_path, name, authority)} if scheme == "https" else {}))
        for name in ("us", "device")
    )
    with closing(Provider(theirs)) as provider, closing(Opener(ours).open()) as connection, ExitStack() as stack:

        def call():
            return stack.enter_context(socket.create_connection(connection.listener.server_address))

        for patient_id in ("first-patient", "second-patient"):  # before and after the provider has connected
            callers = [call() for _ in range(3 * listener.MAX_CONNECTIONS)]
            wait_for(lambda callers=callers: sum(map(is_hung_up, callers)) >= 2 * listener.MAX_CONNECTIONS)
            admit(provider, patient_id)
            wait_for(lambda patient_id=patient_id: patient_id.encode() in connection.read())

        stranger = call()
        stranger.sendall(b"POST /elsewhere HTTP/1.1\r\nContent-Length: 9000000000\r\n\r\n")
        monkeypatch.setattr(listener, "FIRST_REPORT_S", 0.05)
        idler = call()
        wait_for(lambda: is_hung_up(stranger) and is_hung_up(idler))
    assert capfd.readouterr().err == ""


BOMB = gzip.compress(bytes(9_000_000))
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (CHUNKED + b"200\r\n<s12:Envelope", "cut off"),
        (b"Content-Length: 500\r\n\r\n<s12:Envelope", "cut off"),
        (b"Content-Length: -1\r\n\r\n", "negative length"),
        (b"Content-Length: 9000000000\r\n\r\n", "larger than 8 MB"),
        (CHUNKED + (b"100000\r\n" + bytes(2**20) + b"\r\n") * 9, "larger than 8 MB"),
        (b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s" % (len(BOMB), BOMB), "larger than 8 MB"),
        (b"Content-Encoding: lz4\r\nContent-Length: 1\r\n\r\nx", "other than gzip"),
    ],
    ids=["cut in a chunk", "cut", "negative", "announced", "in chunks", "compressed", "lz4"],
)
def test_a_report_that_is_cut_off_or_too_large_ends_the_connection_with_its_cause(rest, cause):
    ours = device(f"http://127.0.0.1:{free_port()}/monitor")
    with closing(Provider(ours)), closing(Opener(ours).open()) as connection:
        path = connection._consumer.path_prefix.encode()
        with socket.create_connection(connection.listener.server_address) as caller, suppress(ConnectionError):
            caller.sendall(b"POST /%s HTTP/1.1\r\n%s" % (path, rest))
        with pytest.raises(ConnectionError, match=cause):
            wait_for(lambda: connection.read() is None)


def test_an_untrusted_or_plain_provider_and_a_wrong_id_are_refused(tmp_path):
    ours, other, address = trustme.CA(), trustme.CA(), f"127.0.0.1:{free_port()}"
    secure = device(f"https://{address}/monitor", tls=certificates(tmp_path, "us", ours))
    stranger = device(secure.url, tls=certificates(tmp_path, "stranger", other, trusted=ours))
    with closing(Provider(stranger)), pytest.raises(OSError, match="certificate verify failed"):
        Opener(secure).open()
    with closing(Provider(device(f"http://{address}/monitor"))):
        with pytest.raises(OSError, match=r"SSL|handshake"):
            Opener(secure).open()
        with pytest.raises(OSError, match="check its id in the url"):
            Opener(device(f"http://{address}/another")).open()


def test_a_configuration_that_cannot_work_names_the_cause():
    with pytest.raises(UsageError, match=r"needs tls\.ca_file and tls\.cert_file"):
        StreamLink.prepare(device("https://127.0.0.1:1/monitor"))
    with pytest.raises(ValueError, match="only for the driver 'sdc'"):
        Device(driver="json", url="https://127.0.0.1:1/monitor", bed="B")
