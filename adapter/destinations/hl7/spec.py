"""The HL7 part of an interface specification, in Markdown, from a destination's settings."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from adapter.core.entities import Observation, Patient
from adapter.core.times import format_duration
from adapter.delivery.contract import Envelope
from adapter.destinations.hl7.coding import LOCAL_SYSTEM, Coding
from adapter.destinations.hl7.event_rows import ALARM
from adapter.destinations.hl7.heading import MONITORING, Heading
from adapter.destinations.hl7.pressures import combine_pressures
from adapter.destinations.hl7.reading_rows import SETTING
from adapter.destinations.hl7.settings import ACK_LIMIT, VITALS_ONLY, Hl7Settings
from adapter.destinations.hl7.wave_rows import MISSING_COUNT, SNIPPET
from adapter.destinations.markdown import literal, table
from adapter.hl7.syntax import NULL, fields_of

Rows = Iterable[tuple[str, str]]

_HEADER_FIELDS = {
    3: "sending application",
    4: "sending facility",
    5: "receiving application",
    6: "receiving facility",
    9: "message type",
    11: "processing id",
    12: "version",
    15: "accept acknowledgement",
    16: "application acknowledgement",
    18: "character set",
    21: "profile",
}
_PLACEHOLDERS = Patient(
    "<id>",
    id_type="<type>",
    other_ids=(("<other id>", "<its authority>", "<its type>"),),
    family="<family>",
    given="<given>",
    middle="<middle>",
    birth_date="<birth date>",
    sex="<sex>",
    visit="<visit number>",
    account="<account number>",
    patient_class="<patient class>",
)


def describe(destination: Hl7Settings, facility: str) -> str:
    """Second-level sections on transport, segments and fields, and acknowledgements."""
    heading = Heading(destination, facility)
    tree = " The first OBX rows name the device and its parts, with OBX-11 `X`." if destination.is_pcd else ""
    blocks = [
        "## Transport",
        _table("Item", _transport(destination)),
        "## Segments and fields",
        "A message is MSH, PID, PV1, OBR and its OBX segments, for one patient and one time."
        f" An event has an NTE after its OBR, with a summary for people.{tree}",
        _table("Field", [*_header(heading), *_subject(heading), *_results(destination)]),
        *_templates(destination),
        "### Events",
        _table("Field", _events(destination)),
        "## Acknowledgements",
        _table("Answer", _answers(destination), "What vitalgate does"),
    ]
    return "\n\n".join(blocks) + "\n"


def columns(destination: Hl7Settings, observation: Observation) -> dict[str, str]:
    """A measurement's code and unit as they are sent: plain text, not yet escaped for Markdown."""
    coding, panel = Coding(destination), observation.channel.panel
    if panel and destination.blood_pressure == "combined" and observation.channel.name in panel.channels[:2]:
        systolic, diastolic = (replace(observation.channel, name=name) for name in panel.channels[:2])
        if observation.channel == diastolic:
            return {"OBX-3": f"sent with {systolic.name}", "OBX-6": coding.unit(observation)}
        [observation] = combine_pressures([observation, replace(observation, channel=diastolic)])
    return {"OBX-3": coding.measurement(observation), "OBX-6": coding.unit(observation)}


def _transport(destination: Hl7Settings) -> Rows:
    host, port = destination.address
    identity = " and presents its own" if destination.tls.cert_file else ""
    yield "Direction", f"vitalgate connects to {_code(host)}, TCP port {port}"
    for host, port in destination.addresses[1:]:
        yield "Standby", f"{_code(host)}, TCP port {port}, while the first is down; never both at once"
    yield "Framing", "MLLP: `0x0B`, the message, `0x1C 0x0D`. Each segment ends in `0x0D`"
    yield "TLS", f"vitalgate verifies the receiver's certificate{identity}" if destination.is_encrypted else "none"
    yield "Connection", "one for each message" if destination.connect_per_message else "kept open, with TCP keep-alive"
    yield "In flight", "one message at a time"
    yield "Duplicates", "possible after a lost ACK; a repeat has the same bytes, MSH-10 included"
    precision = destination.time_precision or "second, with milliseconds where there are any"
    offset = "always with" if destination.time_offset else "without"
    yield "Times", f"in {destination.timezone}, {offset} the offset, to the {precision}"


def _header(heading: Heading) -> Rows:
    vitals, events = (fields_of(heading.header(Envelope("", 0, ""), alert=alert)) for alert in (False, True))
    contents = {7: "when the message was built", 10: "unique id of up to 20 characters"}
    for number, meaning in _HEADER_FIELDS.items():
        usual, other = vitals.get(number, ""), events.get(number, "")
        contents[number] = f"{meaning}: {_code(usual)}" + (f"; for events {_code(other)}" if other != usual else "")
    return [(f"MSH-{number}", content) for number, content in sorted(contents.items())]


def _subject(heading: Heading) -> Rows:
    notes = {
        "PID-3": f". An authority that came with the id is kept. {_code(NULL)} for a bed with no patient",
        "PID-5": ". A name of type `U` is unknown or withheld",
        "PV1-2": ", or `U` if unknown",
    }
    for fields in map(fields_of, heading.subject(_PLACEHOLDERS, "<unit>^<room>^<bed>")):
        for number, value in fields.items():
            if number > 1 and value:
                yield (name := f"{fields[0]}-{number}"), _code(value) + notes.get(name, "")


def _templates(destination: Hl7Settings) -> Iterator[str]:
    shared = "all messages"
    rows = [
        (key, _code(text), "vitals" if key.startswith(VITALS_ONLY) or key in destination.event_fields else shared)
        for key, text in destination.fields.items()
    ]
    rows += [(key, _code(text), "events") for key, text in destination.event_fields.items()]
    if rows:
        yield "### Fields set by this site"
        yield "These take the place of what the other tables say. A name in braces is filled in for each message."
        yield table(("Field", "Template", "In"), rows)


def _results(destination: Hl7Settings) -> Rows:
    systems, units = ("MDC, else LOINC", "MDC, else UCUM") if destination.is_pcd else ("LOINC, else MDC", "UCUM")
    if destination.is_pcd:
        yield "PID-31", "`Y` for a bed with no patient"
    yield "OBR-2, OBR-3", "an id for this set of readings, and the sending application"
    yield "OBR-4", _code(MONITORING)
    periodic = "; a periodic value has no OBX-14" if destination.obx_time == "episodic" else ""
    yield "OBR-7, OBX-14", f"time of measurement{periodic}"
    coded = "CWE" if destination.version == "2.6" else "CE"
    pair = "; `ST` and `120/80` for a blood pressure" if destination.blood_pressure == "combined" else ""
    yield "OBX-2, OBX-5", f"`NM` and a plain decimal; `ST` and text; `{coded}` and a SNOMED CT or local code{pair}"
    yield "OBX-3", f"the site's own code if it has one, else {systems}, else a local code in `{LOCAL_SYSTEM}`"
    if destination.is_pcd:
        yield "OBX-4", "`MDS.VMD.channel.metric`. The MDS number counts the devices in the message"
    yield "OBX-6", f"the site's own spelling if it has one, else {units}"
    yield "OBX-11", f"`{destination.result_status}`; `W` withdraws a result that went out under the wrong patient"
    if not destination.has_obx_18:
        yield "OBX-15", "the device's name"
    yield "OBX-16", "the id of the person who measured, if the device gives it"
    yield "OBX-17", f"{_code(SETTING)} for a device's setting; empty for a measurement"
    if destination.has_obx_18:
        yield "OBX-18", "the device's name and any EUI-64, and as a repeat its serial number if it reports one"


def _events(destination: Hl7Settings) -> Rows:
    source = "its code in OBX-5. No row is numeric"
    if destination.is_pcd:
        source = "for a patient event the measurement and its value, else its code in OBX-5"
    yield "OBR-3, OBR-29", "`start` has the episode's id in OBR-3; later phases name it in OBR-29"
    yield "OBR-4", _code(ALARM)
    yield "OBR-7", "when the message was built" if destination.is_pcd else "time of the event"
    yield "OBX-14", "time of the event"
    yield "OBX, event", "patient event: code in OBX-3, text in OBX-5. Technical event: OBX-3 as OBR-4, code in OBX-5"
    yield "OBX, source", source
    yield "OBX, phase", "`start`, `escalate` or `end`"
    yield "OBX, state", "`active`, or `inactive` at the end"
    yield "OBX, inactivation", "always `enabled`"
    yield "OBX, priority", "`PL`, `PM` or `PH`"
    yield "OBX, type", "`SP` for a patient event, `ST` for a technical one"
    if destination.waveforms:
        yield "Strip", "a further message after an event, with the phase `continue`, and an OBR for each waveform"
        yield "Strip, OBR-4, OBR-7, OBR-8", f"{_code(SNIPPET)}; the start and the end of the samples"
        yield "Strip, OBX", f"`NA` counts; the rate; the range; `{MISSING_COUNT}` for a gap; the value of one count"


def _answers(destination: Hl7Settings) -> Rows:
    commit = "counts the message as delivered. A later refusal of it is shown to the operator"
    unnamed = "applies it" if destination.trust_ack_without_id else "applies a refusal, and ignores an acceptance"
    unknown = f"No ACK within {format_duration(destination.ack_timeout)}, no MSA, or over {ACK_LIMIT} bytes"
    yield "`AA`", "counts the message as delivered"
    yield "`CA`", commit if destination.settled_by == "any" else "waits for the application ACK"
    yield "`AE`, `AR`, `CE`", "treats the message as rejected, unless the retry policy says otherwise"
    yield "`CR`; `AR` with error 200 to 203", "treats it as an outage, unless the retry policy says otherwise"
    yield unknown, "reconnects and sends the same bytes again"
    yield "MSA-2 names another message", "keeps waiting"
    yield "MSA-2 is empty", f"for the message in flight, {unnamed}"
    yield "An ACK that asks to be acknowledged", "does not answer it"


def _table(key: str, rows: Rows, value: str = "Content") -> str:
    return table((key, value), rows)


def _code(text: str) -> str:
    return literal(text) or "empty"
