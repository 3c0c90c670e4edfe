"""The device's end of an SDC link: the provider of sdc11073, at a fixed address and with no discovery.

It is given the reports of the `sdc` driver's simulator, and puts their states into its MDIB.
"""

import logging
import threading
import time
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

import msgspec
from sdc11073.certloader import SSLContextContainer
from sdc11073.definitions_sdc import SdcV1Definitions
from sdc11073.httpserver.httpserverimpl import _ThreadingHTTPServer  # the public server cannot be given a port
from sdc11073.loghelper import get_logger_adapter
from sdc11073.mdib import ProviderMdib
from sdc11073.provider.providerimpl import SdcProvider, provider_components_sync_factory
from sdc11073.xml_types import pm_types
from sdc11073.xml_types.dpws_types import ThisDeviceType, ThisModelType

from adapter.core.errors import UsageError
from adapter.links.settings import Device
from adapter.links.stream.sdc.requirements import tls_contexts
from adapter.links.stream.transports import TICK_S, Transport

Json = dict[str, Any]

_EMPTY_MDIB = b"""<msg:GetMdibResponse xmlns:msg="http://standards.ieee.org/downloads/11073/11073-10207-2017/message"
 xmlns:pm="http://standards.ieee.org/downloads/11073/11073-10207-2017/participant" SequenceId="urn:x:0" MdibVersion="0">
<msg:Mdib SequenceId="urn:x:0" MdibVersion="0"><pm:MdDescription><pm:Mds Handle="mds">
<pm:AlertSystem Handle="alerts"/>
<pm:SystemContext Handle="contexts"><pm:PatientContext Handle="patient"/></pm:SystemContext>
<pm:Vmd Handle="vmd"><pm:Channel Handle="channel"/></pm:Vmd>
</pm:Mds></pm:MdDescription></msg:Mdib></msg:GetMdibResponse>"""

logging.getLogger("sdc").addHandler(logging.NullHandler())


class _NoDiscovery:
    def __init__(self, address: str) -> None:
        self.active_address = address

    def publish_service(self, *_: object) -> None:
        pass

    def clear_service(self, *_: object) -> None:
        pass


class Provider:
    """A far end for `Player`, and its own transport."""

    def __init__(self, device: Device) -> None:
        if not (provider_id := urlsplit(device.url).path.strip("/")):
            raise UsageError(f"{device.url}: end it with the provider's id, as in /monitor")
        contexts = tls_contexts(device)
        self.mdib: Any = ProviderMdib.from_string(_EMPTY_MDIB, SdcV1Definitions)
        self.mdib.sequence_id = f"urn:x:{time.time_ns()}"
        _ThreadingHTTPServer.allow_reuse_address = True  # so that a replug gets its port back
        self._server = _ThreadingHTTPServer(get_logger_adapter("sdc.simulator"), device.address, 0, [])
        if contexts:
            self._server.socket = contexts[1].wrap_socket(self._server.socket, server_side=True)
        self._provider = SdcProvider(
            _NoDiscovery(device.address[0]),
            ThisModelType(manufacturer="vitalgate", model_name="Simulated monitor"),
            ThisDeviceType(friendly_name="Simulated monitor", serial_number="SIMULATED"),
            self.mdib,
            epr=provider_id,
            ssl_context_container=contexts and SSLContextContainer(*contexts),
            components=provider_components_sync_factory(),
        )
        self._provider.start_all(start_rtsample_loop=False, shared_http_server=self._server)
        threading.Thread(target=self._server.serve_forever, args=[TICK_S], daemon=True).start()
        self._alerts: set[str] = set()
        self._is_closed = False

    def open(self) -> Transport:
        return self

    def read(self) -> bytes:
        time.sleep(TICK_S)
        return b""

    def write(self, data: bytes) -> None:
        report = msgspec.json.decode(data, type=Json)
        self._describe(report["metrics"], report["alerts"] or [])
        with self.mdib.metric_state_transaction(set_determination_time=False) as transaction:
            for metric in (each for each in report["metrics"] if not each["sample_period"]):
                value = _measured(transaction.get_state(metric["handle"]), metric)
                value.Value = None if metric["value"] is None else Decimal(str(metric["value"]))
        with self.mdib.rt_sample_state_transaction() as transaction:
            for wave in (each for each in report["metrics"] if each["samples"]):
                value = _measured(transaction.get_state(wave["handle"]), wave)
                value.Samples = [Decimal(str(sample)) for sample in wave["samples"]]
        if report["alerts"] is not None and (present := {each["handle"] for each in report["alerts"]}) != self._alerts:
            with self.mdib.alert_state_transaction() as transaction:
                for handle in present ^ self._alerts:
                    transaction.get_state(handle).Presence = handle in present
            self._alerts = present

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._provider.stop_all()
            self._server.shutdown()
            self._server.server_close()

    def _describe(self, metrics: list[Json], alerts: list[Json]) -> None:
        """Add what the MDIB does not have yet, as a monitor does when a module is plugged in."""
        new = [self._metric(each) for each in metrics if each["handle"] not in self.mdib.descriptions.handle]
        new += [self._alert(each) for each in alerts if each["handle"] not in self.mdib.descriptions.handle]
        for descriptor in new:
            with self.mdib.descriptor_transaction() as transaction:
                state = self.mdib.data_model.mk_state_container(descriptor)
                transaction.add_descriptor(descriptor, state_container=state)

    def _metric(self, metric: Json) -> Any:
        kind = "RealTimeSampleArrayMetricDescriptor" if metric["sample_period"] else "NumericMetricDescriptor"
        descriptor = self._descriptor(kind, metric, "channel")
        descriptor.Unit, descriptor.Resolution = pm_types.CodedValue(metric["unit"]["code"]), Decimal("0.001")
        descriptor.MetricCategory = pm_types.MetricCategory(metric["category"])
        descriptor.MetricAvailability = pm_types.MetricAvailability(metric["availability"])
        if metric["sample_period"]:
            descriptor.SamplePeriod = metric["sample_period"]
        return descriptor

    def _alert(self, alert: Json) -> Any:
        descriptor = self._descriptor("AlertConditionDescriptor", alert, "alerts")
        descriptor.Type.ConceptDescription = [pm_types.LocalizedText(alert["text"])]
        descriptor.Kind, descriptor.Source = pm_types.AlertConditionKind(alert["kind"]), alert["sources"]
        descriptor.Priority = pm_types.AlertConditionPriority(alert["priority"])
        return descriptor

    def _descriptor(self, kind: str, described: Json, parent: str) -> Any:
        model = self.mdib.data_model
        descriptor = model.get_descriptor_container_class(getattr(model.pm_names, kind))(described["handle"], parent)
        descriptor.Type = pm_types.CodedValue(described["type"]["code"])
        return descriptor


def _measured(state: Any, metric: Json) -> Any:
    if state.MetricValue is None:
        state.mk_metric_value()
    state.MetricValue.DeterminationTime = metric["time"]
    state.MetricValue.MetricQuality.Validity = pm_types.MeasurementValidity(metric["validity"])
    state.MetricValue.MetricQuality.Mode = pm_types.GenerationMode(metric["mode"])
    return state.MetricValue
