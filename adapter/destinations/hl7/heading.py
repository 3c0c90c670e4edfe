"""The segments above the results: MSH, PID, PV1 and OBR."""

from functools import lru_cache

from adapter.core.beds import subcomponents
from adapter.core.entities import Patient
from adapter.core.model import Wave
from adapter.delivery.contract import Envelope
from adapter.destinations.hl7.settings import Hl7Settings
from adapter.hl7.syntax import NULL, Escaper, fields_of, segment

MONITORING = "182777000^monitoring of patient^SCT"
_NAME_UNKNOWN = "^^^^^^U"
_CLASS_UNKNOWN = "U"


class Heading:
    def __init__(self, destination: Hl7Settings, facility: str) -> None:
        self._destination = destination
        self._escape = escape = Escaper(destination.codec)
        self._facility = escape.identifier(facility)
        self._application = escape.identifiers(destination.sending_application)
        self._vitals_header = self._prepare_header("R01", destination.vitals_profile)
        self._alert_header = self._prepare_header("R40" if destination.is_pcd else "R01", destination.alert_profile)
        self.subject = lru_cache(maxsize=1024)(self._subject)

    def header(self, envelope: Envelope, *, alert: bool) -> str:
        before_time, before_id, rest = self._alert_header if alert else self._vitals_header
        built = self._destination.timestamp(envelope.built_ms)
        return f"{before_time}{built}{before_id}{self._escape.identifier(envelope.message_id)}{rest}"

    def order(self, order_id: str, service: str, time: str, parent_id: str = "") -> str:
        number = f"{self._escape.identifier(order_id)}^{self._application}"
        order = f"OBR|1|{number}|{number}|{service}|||{time}"
        timing = "^^^^^R" if self._destination.version == "2.3" else ""  # required there: routine priority
        parent = parent_id and f"^{parent_id}&{self._application.replace('^', '&')}"
        return f"{order}{'|' * 20}{timing}||{parent}".rstrip("|")  # OBR-27 and OBR-29

    def wave_order(self, position: int, order_id: str, service: str, wave: Wave) -> str:
        """The OBR of a waveform. Its times keep their milliseconds, which the samples are placed by."""
        start, end = (self._destination.timestamp(ms, precise=True) for ms in (wave.start_ms, wave.end_ms))
        fields = fields_of(self.order(order_id, service, start))
        return segment("OBR", fields | {1: str(position), 8: end})

    def _prepare_header(self, trigger: str, profile: str) -> list[str]:
        """MSH, cut where its time and its id go."""
        destination, escape, cut = self._destination, self._escape, "\0"
        sender = destination.sending_facility
        fields = {
            2: "^~\\&",
            3: self._application,
            4: self._facility if sender is None else escape.identifiers(sender),
            5: escape.identifiers(destination.receiving_application),
            6: escape.identifiers(destination.receiving_facility),
            7: cut,
            9: f"ORU^{trigger}" if destination.version == "2.3" else f"ORU^{trigger}^ORU_{trigger}",
            10: cut,
            11: "P" if destination.production else "D",
            12: destination.version,
            15: destination.ack_request[0],
            16: destination.ack_request[1],
            18: destination.charset,
            21: escape.identifiers(profile) if destination.is_pcd else "",
        }
        return segment("MSH", fields).split(cut)

    def _subject(self, patient: Patient | None, bed: str) -> tuple[str, str]:
        """PID and PV1."""
        pid = {1: "1", 3: NULL, 5: _NAME_UNKNOWN}
        pv1 = {1: "1", 2: _CLASS_UNKNOWN, 3: self._location(patient, bed)}
        if not patient and self._destination.is_pcd:
            pid[31] = "Y"  # identity unknown
        if patient:
            wanted, escape = self._destination.patient_details, self._escape
            other_ids = patient.other_ids if "other_ids" in wanted else ()
            ids = [(patient.id, patient.authority, patient.id_type), *other_ids]
            pid[3] = "~".join(self._identifier(*parts) for parts in ids)
            pv1[2] = escape.identifier(patient.patient_class or _CLASS_UNKNOWN)
            if "name" in wanted and (patient.family or patient.given):
                pid[5] = "^".join(map(escape.text, (patient.family, patient.given, patient.middle))) + "^^^^L"
            for detail, fields, number, value in (
                ("birth_date", pid, 7, patient.birth_date),
                ("sex", pid, 8, patient.sex),
                ("account", pid, 18, patient.account),
                ("visit", pv1, 19, patient.visit),
            ):
                if detail in wanted:
                    fields[number] = escape.identifier(value)
        return segment("PID", pid), segment("PV1", pv1)

    def _location(self, patient: Patient | None, bed: str) -> str:
        """PV1-3. It has the subcomponents that ADT gave for this very bed, or else those of the bed's name."""
        given = patient.location if patient else ()
        if bed not in ("^".join(map("&".join, given)), "^".join(parts[0] for parts in given)):
            given = subcomponents(bed)
        return "^".join("&".join(map(self._escape.identifier, parts)) for parts in given)

    def _identifier(self, value: str, authority: str, kind: str) -> str:
        escape, fallback = self._escape, self._destination.assigning_authority
        # An id means something only under its own authority, so the setting never replaces one that the source named.
        issuer = escape.identifier(authority) or (
            self._facility if fallback is None else escape.identifiers(fallback, "&")
        )
        return f"{escape.identifier(value)}^^^{issuer}^{escape.identifier(kind)}".rstrip("^")
