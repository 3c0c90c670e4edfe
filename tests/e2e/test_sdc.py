"""The `sdc` driver against the provider of sdc11073, which we did not write. All of it stays on loopback."""

import gc
import threading
from contextlib import closing

import pytest
import trustme
from sdc11073.consumer.consumerimpl import SdcConsumer
from sdc11073.xml_types import pm_types

from adapter.core.errors import UsageError
from adapter.driver import Alarms, PatientId
from adapter.links.settings import Device
from adapter.links.stream.link import StreamLink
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
                with provider.mdib.context_state_transaction() as transaction:
                    transaction.disassociate_all("patient")
                    state = transaction.mk_context_state("patient", set_associated=True)
                    state.Identification = [pm_types.InstanceIdentifier("urn:oid:2.999", extension_string=patient_id)]
                    state.Validator = [pm_types.InstanceIdentifier("urn:oid:2.999.2")]
                named = Alarms([], patient=(PatientId(patient_id, "urn:oid:2.999"),))
                wait_for(lambda driver=driver, named=named: named in list(driver.on_bytes(connection.read(), 0)))
        wait_for(lambda: set(threading.enumerate()) <= threads)
        gc.collect()
        assert not [each for each in gc.get_objects() if type(each) is SdcConsumer]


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
