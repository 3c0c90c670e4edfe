"""Decides what to do with each message of the ADT feed, has its movements stored, and answers it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal, NamedTuple

from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.core.ids import digest
from adapter.core.model import PatientId
from adapter.core.times import to_datetime
from adapter.hl7.acknowledgement import acknowledgement
from adapter.hl7.message import TooManySegments, parse
from adapter.hl7.segment import Hl7Error
from adapter.patients import adt, events, pcim
from adapter.patients.fields import Fields
from adapter.patients.model import Kind, Movement
from adapter.patients.settings import Patients

Outcome = Literal["applied", "ignored", "not_production", "unreadable", "failed"]
_ACK_CODES = {"unreadable": "E", "failed": "R"}


class Answer(NamedTuple):
    ack: bytes
    outcome: Outcome
    cause: str = ""
    """Why it was unreadable or failed. It never quotes the message."""


@dataclass(frozen=True)
class Feed:
    config: Patients
    zone: tzinfo
    is_production: Callable[[], bool]
    """Whether any destination is, so that training messages must not move its patients."""
    find_bed: Callable[[str], str]
    find_device: pcim.FindDevice
    knows_any: Callable[[Sequence[PatientId]], Awaitable[bool]]
    commit: Callable[[Movement], Awaitable[object]]
    now_ms: Callable[[], int]

    async def answer(self, data: bytes, is_whole: bool = True) -> Answer:
        """Take one message. Call it for one at a time: whether a patient is known may depend on the message before."""
        now_ms, message, flaw = self.now_ms(), None, "" if is_whole else "longer than max_frame_bytes"
        cause = ""
        try:
            try:
                message = parse(data, self.config.charset)
            except TooManySegments as error:
                message, flaw = error.beginning, str(error)
            outcome = await self._take(Fields(message, self.config, self.zone, now_ms, self.find_bed), flaw)
        except Hl7Error as error:
            outcome, cause = "unreadable", str(error)
        except Exception as error:  # its text might quote the message
            outcome, cause = "failed", type(error).__name__
        # PCIM asks for an accept acknowledgement, and ADT senders expect the original mode.
        code = ("C" if message and pcim.is_pcim(message) else "A") + _ACK_CODES.get(outcome, "A")
        text = "not stored, send it again" if outcome == "failed" else cause
        time, control_id = f"{to_datetime(now_ms):%Y%m%d%H%M%S}+0000", digest(data[:200], now_ms)
        return Answer(acknowledgement(message, code, text, time=time, control_id=control_id), outcome, cause)

    async def _take(self, fields: Fields, flaw: str) -> Outcome:
        message, event = fields.message, adt.event_of(fields.message)
        if not pcim.is_pcim(message) and (event is None or event in events.IGNORED):
            return "ignored"
        wanted = self.config.processing_ids or ({"P"} if self.is_production() else None)
        if wanted and (message.header.text(11).upper() or "P") not in wanted:
            return "not_production"
        return await (self._take_pcim(fields, flaw) if event is None else self._take_adt(fields, event, flaw))

    async def _take_pcim(self, fields: Fields, flaw: str) -> Outcome:
        subjects = pcim.subjects_named(fields.message, self.find_device)
        # A correction may say that it was another device all along, which then need not be ours.
        if not subjects and not (fields.message.first("OBR").text(29, 2) and await self.knows_any(fields.all_ids())):
            return "ignored"
        try:
            if flaw:
                raise Hl7Error(flaw)
            movement = pcim.movement(fields, subjects)
        except Hl7Error as error:
            await self._commit_all(_doubts(fields, f"a PCIM message could not be read: {error}", subjects, []))
            raise
        return await self._commit_all([movement])

    async def _take_adt(self, fields: Fields, event: str, flaw: str) -> Outcome:
        beds = adt.beds_named(fields)
        if _is_another_hospitals(fields) or not (flaw or beds or await self.knows_any(fields.all_ids())):
            return "ignored"
        try:
            if flaw:
                raise Hl7Error(flaw)
            by_patient = await asyncio.to_thread(adt.movements, fields, event)
        except Hl7Error as error:
            if not event or events.KINDS.get(event, Kind.UPDATE) != Kind.UPDATE:  # else it moves nobody, read or not
                known = [each for each in fields.all_ids() if await self.knows_any([each])]
                await self._commit_all(_doubts(fields, f"an ADT message could not be read: {error}", beds, known))
            raise
        return await self._commit_all([it for own in by_patient if await self._concern_us(own, beds) for it in own])

    async def _concern_us(self, movements: list[Movement], beds: list[str]) -> bool:
        """Whether one patient's movements name one of our beds, or a patient whom we know."""
        if any(it.bed or it.prior_bed or (beds and it.kind in (Kind.AWAY, Kind.BACK)) for it in movements):
            return True
        named = (patient for it in movements for patient in (it.patient, it.prior) if patient)
        return bool(movements) and await self.knows_any([PatientId(it.id, it.authority) for it in named])

    async def _commit_all(self, movements: list[Movement]) -> Outcome:
        if not movements:
            return "ignored"
        await self.commit(replace(movements[0], along=tuple(movements[1:])))
        return "applied"


def _is_another_hospitals(fields: Fields) -> bool:
    """Whether none of the ids is of our authority, and PV1-3.4 or else MSH-4 names another hospital too."""
    message, config = fields.message, fields.config
    named = [(pid, 3) for pid in message.all("PID")]
    named += [(mrg, number) for mrg in message.all("MRG") for number in (1, 4) if mrg.field(number)]
    if not (config.id_authority and named and all(fields.is_foreign(*each) for each in named)):
        return False
    if facility := message.first("PV1").text(3, 4, 1).casefold():
        return facility not in ((config.facility or "").casefold(), config.id_authority.casefold())
    return any(each.authority == message.header.text(4) != "" for each in fields.ids(*named[0]))


def _doubts(fields: Fields, cause: str, subjects: list[str], patients: list[PatientId]) -> list[Movement]:
    """Put in doubt the beds or the device that an unreadable message names, and the beds of the patients it names."""
    at_ms = fields.now_ms
    with suppress(Hl7Error):
        at_ms = fields.event_ms()
    content = digest([segment.fields for segment in fields.message.segments])
    doubt = Movement(Kind.DOUBT, "", None, at_ms, fields.now_ms, control_id=content, cause=cause)
    about_places = [replace(doubt, bed=subject) for subject in subjects]
    return about_places + [replace(doubt, patient=Patient(each.id, each.authority)) for each in patients]
