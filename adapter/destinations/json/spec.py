"""The JSON part of an interface specification, written from a destination's settings."""

from collections.abc import Iterator

import msgspec

from adapter.core.entities import Observation
from adapter.destinations.connect_errors import peer_name
from adapter.destinations.http.spec import describe_authentication, describe_statuses, describe_tls, notes_on_answers
from adapter.destinations.json.encoder import describe_observation
from adapter.destinations.json.schema import Message, dump
from adapter.destinations.json.settings import JsonSettings
from adapter.destinations.markdown import bullets, literal, sections, table


def describe(settings: JsonSettings) -> str:
    texts = {"Transport": table(("Item", "Value"), _transport(settings))}
    if not settings.is_broker:
        texts["Authentication"] = describe_authentication(settings)
        texts["Answers"] = f"{describe_statuses()}\n\n{bullets(notes_on_answers(settings))}"
    details = ", ".join(sorted(settings.patient_details)) or "nothing"
    schema = msgspec.json.format(dump(msgspec.json.schema(Message))).decode()
    texts["JSON Schema"] = f"Sent about a patient beside the id: {details}.\n\n```json\n{schema}\n```"
    return sections(texts)


def columns(observation: Observation) -> dict[str, str]:
    """One channel's row in the table of codes, as plain text by heading."""
    sent = describe_observation(observation)
    codes = {"LOINC": sent.codes.get("loinc"), "MDC": sent.codes.get("mdc"), "Site code": sent.codes.get("site")}
    return {heading: text or "" for heading, text in (codes | {"UCUM": sent.unit}).items()}


def _transport(settings: JsonSettings) -> Iterator[tuple[str, str]]:
    peer = literal(peer_name(settings.address))  # a webhook's path is often its secret
    if settings.is_broker:
        yield "Sending", f"MQTT {settings.mqtt_version} to {peer}, with QoS 1 and not retained; delivered on PUBACK"
        yield "Topic", literal(settings.topic)
        yield "Login", literal(settings.username or "") or "None"
    else:
        yield "Sending", f"`POST` to {peer}, as `application/json`, with the message's id as `Idempotency-Key`"
    yield "TLS", describe_tls(settings)
    yield "In flight", "One message at a time"
    yield "Duplicates", "Possible after a lost answer; a repeat has the same bytes, `id` included"
