"""The HL7 part of an interface specification, in Markdown, from a destination's settings."""

import re
from collections.abc import Iterable

from adapter.core.entities import Observation, Patient
from adapter.core.times import format_duration
from adapter.delivery.contract import Envelope
from adapter.destinations.hl7.coding import LOCAL_SYSTEM, Coding
from adapter.destinations.hl7.containment import MDS
from adapter.destinations.hl7.heading import MONITORING, Heading
from adapter.destinations.hl7.results import ALARM
from adapter.destinations.hl7.settings import ACK_LIMIT, Hl7Settings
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
        "A message is MSH, PID, PV1, OBR and its OBX segments, for one device, one patient and one time."
        f" An event has an NTE after its OBR, with a summary for people.{tree}",
        _table("Field", [*_header(heading), *_subject(heading), *_results(destination)]),
        "### Events",
        _table("Field", _events(destination)),
        "## Acknowledgements",
        _table("Answer", _answers(destination), "What vitalgate does"),
    ]
    return "\n\n".join(blocks) + "\n"


def columns(destination: Hl7Settings, observation: Observation) -> dict[str, str]:
    """A measurement's code and unit as they are sent: plain text, not yet escaped for Markdown."""
    coding = Coding(destination)
    return {"OBX-3": coding.measurement(observation), "OBX-6": coding.unit(observation)}


def _transport(destination: Hl7Settings) -> Rows:
    host, port = destination.address
    identity = " and presents its own" if destination.tls.cert_file else ""
    yield "Direction", f"vitalgate connects to {_code(host)}, TCP port {port}"
    yield "Framing", "MLLP: `0x0B`, the message, `0x1C 0x0D`. Each segment ends in `0x0D`"
    yield "TLS", f"vitalgate verifies the receiver's certificate{identity}" if destination.is_encrypted else "none"
    yield "Connection", "one for each message" if destination.connect_per_message else "kept open, with TCP keep-alive"
    yield "In flight", "one message at a time"
    yield "Duplicates", "possible after a lost ACK; a repeat has the same bytes, MSH-10 included"
    yield "Times", f"in {destination.timezone}, always with the offset"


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
    for fields in map(fields_of, heading.subject(_PLACEHOLDERS, "<unit>^<room>^<bed>").split("\r")):
        for number, value in fields.items():
            if number > 1 and value:
                yield (name := f"{fields[0]}-{number}"), _code(value) + notes.get(name, "")


def _results(destination: Hl7Settings) -> Rows:
    systems, units = ("MDC, else LOINC", "MDC, else UCUM") if destination.is_pcd else ("LOINC, else MDC", "UCUM")
    yield "OBR-2, OBR-3", "an id for this set of readings, and the sending application"
    yield "OBR-4", _code(MONITORING)
    yield "OBR-7, OBX-14", "time of measurement"
    yield "OBX-2, OBX-5", "`NM`, and a plain decimal"
    yield "OBX-3", f"the site's own code if it has one, else {systems}, else a local code in `{LOCAL_SYSTEM}`"
    if destination.is_pcd:
        yield "OBX-4", f"`MDS.VMD.channel.metric`, the same in every message. The MDS is {_code(MDS.code)}"
    yield "OBX-6", f"the site's own spelling if it has one, else {units}"
    yield "OBX-11", f"`{destination.result_status}`; `W` withdraws a result that went out under the wrong patient"
    if destination.version == "2.3":
        yield "OBX-15", "the device's name"
    else:
        yield "OBX-18", "the device's name, and as a repeat its serial number if it reports one"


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
    return "\n".join(f"| {left} | {right} |" for left, right in [(key, value), ("---", "---"), *rows])


def _code(text: str) -> str:
    """An HL7 field, in which bars and line ends are already escaped, as a Markdown code span."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else "empty"
