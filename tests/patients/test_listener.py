import asyncio
import socket
import sqlite3
import ssl
import threading
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import hl7
import pytest
import trustme
from hl7.client import MLLPClient

from adapter.core.entities import Patient
from adapter.core.times import to_ms
from adapter.hl7 import mllp
from adapter.patients import adt as adt_module
from adapter.patients import listener
from adapter.patients.feed import Feed
from adapter.patients.settings import Patients
from adapter.store import history
from tests.support.history import empty_history
from tests.support.waiting import eventually, free_port


def utc(text):
    return to_ms(datetime.fromisoformat(f"{text}Z"))


NOW = utc("2026-03-10T12:00")


def party(ids="100^^^GH^MR", bed="ICU^1", name="TEST^ONE", prior="", visit="V1"):
    return f"PID|1||{ids}||{name}||19800102|F{'|' * 10}AC1\rPV1|1|I|{bed}|||{prior}{'|' * 13}{visit}"


def adt(event, *segments, time="202603101000+0000", version="2.5", charset="", evn=None):
    header = f"MSH|^~\\&|HIS|GH|VG|ICU|{time}||ADT^{event}|C1|P|{version}||||||{charset}"
    return "\r".join([header, evn or f"EVN|{event}|{time}|||clerk", *(segments or [party()])]) + "\r"


class Ward:
    """A listener in front of a real history."""

    def __init__(self, **keys):
        self.port, self.now_ms, self.broken = free_port(), NOW, False
        self.db = empty_history()
        feed = Feed(
            Patients(adt_listen=f"127.0.0.1:{self.port}", **keys),
            ZoneInfo("Europe/Berlin"),
            is_production=lambda: True,
            find_bed=lambda bed: bed if bed.startswith("ICU^") else "",
            find_device=lambda ids: [],
            knows_any=self.knows_any,
            commit=self.commit,
            now_ms=lambda: self.now_ms,
        )
        self.listener = listener.AdtListener(feed, lambda: self.now_ms)

    async def knows_any(self, ids):
        return any(history.knows(self.db, each.id) for each in ids)

    async def commit(self, movement):
        if self.broken:
            raise sqlite3.OperationalError(f"disk full: {movement}")
        history.apply(self.db, movement)

    @asynccontextmanager
    async def running(self, state="listening"):
        task = asyncio.create_task(self.listener.run())
        await eventually(lambda: self.listener.report().state == state)
        try:
            yield self
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def send(self, message, encoding="utf-8"):
        """The MSA segment of the answer."""

        def exchange():
            with MLLPClient("127.0.0.1", self.port) as client:
                return client.send_message(message.encode(encoding))

        return hl7.parse((await asyncio.to_thread(exchange))[1:-2].decode(encoding)).segment("MSA")

    async def accept(self, *messages):
        for message in messages:
            assert str((await self.send(message))[1]) == "AA"

    def beds(self):
        return {s.bed: s.patient.id for s in history.stays(self.db) if s.since_ms <= self.now_ms < s.until_ms}

    def dump(self):
        tables = [name for (name,) in self.db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return repr([self.db.execute(f"SELECT * FROM {table}").fetchall() for table in tables])


@pytest.fixture
async def ward():
    async with Ward().running() as ward:
        yield ward


@pytest.mark.parametrize("version", ["2.3", "2.3.1", "2.4", "2.5", "2.5.1", "2.6"])
async def test_an_admission_is_stored_before_it_is_acknowledged(ward, version):
    answer = await ward.send(adt("A01", party("7^^^SSA^SS~100^^^GH&1.2&ISO^MR", "ICU^1^^GH"), version=version))
    assert str(answer) == "MSA|AA|C1"
    [stay] = history.stays(ward.db)
    assert (stay.bed, stay.since_ms, stay.source, stay.user) == ("ICU^1", utc("2026-03-10T10:00"), "adt", "clerk")
    assert stay.patient == Patient(
        "100", "GH", "MR", (("7", "SSA", "SS"),), "TEST", "ONE", "", "19800102", "F", "V1", "AC1", "I"
    )


async def test_each_event_moves_the_right_patient(ward):
    story = [
        ("A04", [party("1")], {"ICU^1": "1"}),
        ("A01", [party("2", "ICU^2")], {"ICU^1": "1", "ICU^2": "2"}),
        ("A17", [party("1", "ICU^2"), party("2", "ICU^1")], {"ICU^1": "2", "ICU^2": "1"}),
        ("A11", [party("2", "ICU^1")], {"ICU^2": "1"}),
        ("A04", [party("1", "CLINIC", visit="V9")], {"ICU^2": "1"}),
        ("A08", [party("1", "ICU^2")], {"ICU^2": "1"}),
        ("A06", [party("1", "ICU^3")], {"ICU^3": "1"}),
        ("A07", [party("1", "ICU^4")], {"ICU^4": "1"}),
        ("A02", [party("1", "WEST^9")], {}),
        ("A12", [party("1", "ICU^4")], {"ICU^4": "1"}),
        ("A03", [party("1", "ICU^4")], {}),
        ("A13", [party("1", "ICU^4")], {"ICU^4": "1"}),
        ("A40", ["PID|1||555555", "MRG|666666", "PID|2||3", "MRG|1"], {"ICU^4": "3"}),
    ]
    for minute, (event, segments, beds) in enumerate(story):
        await ward.accept(adt(event, *segments, time=f"2026031010{minute:02}+0000"))
        assert (ward.beds(), history.conflicts(ward.db)) == (beds, {}), event
    assert "WEST" not in ward.dump()
    assert not history.knows(ward.db, "555555") and not history.knows(ward.db, "666666")


async def test_what_is_of_no_interest_is_accepted_unparsed_and_unstored(ward, monkeypatch):
    monkeypatch.delattr(adt_module, "movements")
    await ward.accept(adt("A01", party(bed="WEST^1")), adt("A05"), adt("A01").replace("ADT^A01", "ORU^R01"))
    assert history.changes_of(ward.db) == []
    assert ward.listener.report().counts["ignored"] == 3


async def test_parsing_leaves_the_event_loop_free(ward, monkeypatch):
    threads = []
    monkeypatch.setattr(adt_module, "movements", lambda *_: threads.append(threading.current_thread()) or [])
    await ward.accept(adt("A01"))
    assert threads[0] is not threading.current_thread()


async def test_a_departure_may_arrive_before_the_admission(ward):
    await ward.accept(adt("A02", party(bed="WEST^1", prior="ICU^1"), time="202603101100+0000"), adt("A01"))
    assert [stay.until_ms for stay in history.stays(ward.db)] == [utc("2026-03-10T11:00")]


async def test_a_repeat_is_ignored_but_a_reused_control_id_is_not(ward):
    await ward.accept(adt("A01"), adt("A01", party("200", "ICU^2")))
    ward.now_ms += 10**9
    await ward.accept(adt("A01").replace("ICU|202603101000", "ICU|202603201000"))
    assert [change.patient_id for change in history.changes_of(ward.db)] == ["100", "200"]


@pytest.mark.parametrize(
    ("charset", "encoding", "sent", "family"),
    [
        ("8859/1", "latin-1", "MÜLLER", "MÜLLER"),
        ("UNICODE UTF-8", "utf-8", "ŁÓDŹ", "ŁÓDŹ"),
        ("", "utf-8", "ŁÓDŹ", "ŁÓDŹ"),
        ("BIG-5", "big5", "許四", "許四"),  # Their second bytes are a backslash and a bar.
        ("8859/1", "latin-1", r"A\T\B\Xe9\\E\S\E\ ", "A&Bé\\S\\"),
        ("", "latin-1", "MÜLLER", ""),
        ("", "utf-8", "ALIAS^^^^^^A~LEGAL^^^^^^L", "LEGAL"),
    ],
)
async def test_names_are_read_as_the_sender_wrote_them(ward, charset, encoding, sent, family):
    await ward.send(adt("A01", party(name=sent), charset=charset), encoding)
    assert history.stay_at(ward.db, "ICU^1", NOW).patient.family == family


async def test_the_senders_delimiters_and_line_ends_are_used(ward):
    message = adt("A01", party(r"9^^^X^SS~1\F\0^^^GH^MR")).translate(str.maketrans("|^~\\&\r", "#$*!@\n"))
    assert str(await ward.send(message)) == "MSA#AA#C1"
    assert ward.beds() == {"ICU^1": "1#0"}


@pytest.mark.parametrize(
    ("keys", "ids", "expected"),
    [
        ({}, "5^^^GH^PI", "5"),
        ({}, "~5", "5"),
        ({"id_type": "PI"}, "4^^^GH^MR~5^^^GH^PI", "5"),
        ({"id_authority": "GH"}, "4^^^OTHER^MR~5^^^GH^MR", "5"),
        ({"id_authority": "GH"}, "4^^^OTHER^MR", None),
        ({}, "4^^^OTHER^MR~5^^^GH^MR", None),
        ({}, "4~5", None),
    ],
)
async def test_the_id_that_counts_is_never_guessed(keys, ids, expected):
    async with Ward(**keys).running() as ward:
        await ward.send(adt("A01", party(ids)))
        assert ward.beds().get("ICU^1") == expected


@pytest.mark.parametrize(
    ("sent", "evn", "now", "expected"),
    [
        ("202603101100+0000", "EVN||202603101030||||20260310100005.25", "2026-03-10T12:00", "2026-03-10T10:00:05.250"),
        ("202603101100-0500", "EVN||202603100500", "2026-03-10T18:00", "2026-03-10T10:00"),
        ("202603101100", "EVN", "2026-03-10T12:00", "2026-03-10T10:00"),
        ("202603101100", "EVN||202603101030||||20260310", "2026-03-10T12:00", "2026-03-10T09:30"),
        ("202610250230", "EVN", "2026-10-25T00:31", "2026-10-25T00:30"),
        ("202610250230", "EVN", "2026-10-25T01:31", "2026-10-25T01:30"),
    ],
)
async def test_a_message_takes_effect_at_its_event_time(ward, sent, evn, now, expected):
    ward.now_ms = utc(now)
    await ward.accept(adt("A01", time=sent, evn=evn))
    assert history.stays(ward.db)[0].since_ms == utc(expected)


LATER = "202603101100+0000"


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (adt("A01", party("", name="SECRET"), time=LATER), "PID-3"),
        (adt("A01", party("2", name="SECRET"), time="SECRET"), "EVN-2"),
        (adt("A01", party("2"), time="202503300230"), "EVN-2 is not a time that exists"),
        (adt("A02", "PID|1||100", time=LATER), "no PV1"),
        (adt("A17", party("2"), time=LATER), "1 PID segments"),
        (adt("A40", "PID|1||100", time=LATER), "MRG-1"),
        (adt("", party("2"), time=LATER), "MSH-9"),
        (adt("A01", party("2"), "NTE|" + "x" * 3000, time=LATER), "max_frame_bytes"),
    ],
    ids=range(8),
)
async def test_an_unreadable_message_empties_the_bed_and_says_why(message, cause, caplog):
    async with Ward(max_frame_bytes=2048).running() as ward:
        await ward.accept(adt("A01"))
        assert str((await ward.send(message))[1]) == "AE"
        assert ward.beds() == {}
        assert cause in history.conflicts(ward.db)["ICU^1"]
        assert "SECRET" not in f"{history.conflicts(ward.db)} {ward.listener.report()} {caplog.text}"
        ward.now_ms += 120_000
        await ward.accept(adt("A02", time="202603101201+0000"))
        assert (ward.beds(), history.conflicts(ward.db)) == ({"ICU^1": "100"}, {})


async def test_an_unreadable_update_or_mere_noise_moves_nobody(ward):
    await ward.accept(adt("A01"))
    for message in (adt("A08", time="soon"), "noise"):
        assert str((await ward.send(message))[1]) == "AE"
    assert ward.beds() == {"ICU^1": "100"}


async def test_a_failed_commit_asks_for_a_repeat(ward, caplog):
    ward.broken = True
    assert str((await ward.send(adt("A01")))[1]) == "AR"
    assert ward.listener.report().state == "failing"
    assert "TEST" not in f"{ward.listener.report()} {caplog.text}"
    ward.broken = False
    await ward.accept(adt("A01"))
    assert (ward.beds(), ward.listener.report().state) == ({"ICU^1": "100"}, "listening")


async def test_joined_and_split_frames_are_each_answered(ward):
    reader, writer = await asyncio.open_connection("127.0.0.1", ward.port)
    stream = b"noise" + b"".join(mllp.frame(adt("A01", party(n, f"ICU^{n}")).encode()) for n in "123")
    for piece, answers in ((stream[:-40], 2), (stream[-40:], 1)):
        writer.write(piece)
        for _ in range(answers):
            assert b"MSA|AA" in await reader.readuntil(b"\x1c\r")
    writer.close()
    assert len(ward.beds()) == 3


async def test_a_sender_outside_the_allow_list_is_turned_away():
    async with Ward(allow=["127.0.0.2"]).running() as ward:
        for source, answer in (("127.0.0.1", b""), ("127.0.0.2", b"\x0b")):
            reader, writer = await asyncio.open_connection("127.0.0.1", ward.port, local_addr=(source, 0))
            if answer:
                writer.write(mllp.frame(adt("A01").encode()))
            assert await reader.read(1) == answer
            writer.close()
        assert ward.listener.report().counts["refused"] == 1


async def test_idle_connections_make_way_for_the_feed():
    async with Ward().running() as ward:
        leaked = [await asyncio.open_connection("127.0.0.1", ward.port) for _ in range(16)]
        await eventually(lambda: ward.listener.report().connections == 16)
        await ward.accept(adt("A01"))
        assert await leaked[0][0].read() == b""
    for _, writer in leaked:
        writer.close()


async def test_a_feed_that_is_quiet_for_too_long_needs_attention():
    async with Ward(quiet_after="2h").running() as ward:
        ward.now_ms += 3 * 3_600_000
        assert (ward.listener.report().state, ward.listener.report().needs_person) == ("quiet", True)
        await ward.accept(adt("A05"))
        assert not ward.listener.report().needs_person


async def test_too_many_repeats_are_refused(ward):
    answer = await ward.send(adt("A01", party(name="~".join(["A^B"] * 200_000))))
    assert str(answer) == "MSA|AE|C1|PID-5 has more than 100 repeats"


async def test_a_connection_in_use_keeps_its_place_until_it_is_long_silent():
    async with Ward(max_connections=1).running() as ward:
        first = await asyncio.open_connection("127.0.0.1", ward.port)
        first[1].write(mllp.frame(adt("A01").encode()))
        await first[0].readuntil(b"\x1c\r")
        second = await asyncio.open_connection("127.0.0.1", ward.port)
        assert await second[0].read() == b""
        assert (ward.listener.report().connections, ward.listener.report().state) == (1, "refusing")
        ward.now_ms += 180_000
        await ward.accept(adt("A05"))
        assert ward.listener.report().state == "listening"
    assert await first[0].read() == b""
    first[1].close()
    second[1].close()


async def test_a_port_in_use_is_reported_and_tried_again(monkeypatch):
    monkeypatch.setattr(listener, "RETRY_S", 0.01)
    ward = Ward()
    with socket.create_server(("127.0.0.1", ward.port)) as squatter:
        async with ward.running("down"):
            assert "already in use" in ward.listener.report().cause
            squatter.close()
            await eventually(lambda: ward.listener.report().state == "listening")
            await ward.accept(adt("A01"))


async def test_tls_admits_only_senders_with_a_certificate(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    authority.configure_trust(context)

    def exchange():
        with MLLPClient("127.0.0.1", ward.port) as client:
            client.socket = context.wrap_socket(client.socket, server_hostname="127.0.0.1")
            return client.send_message(adt("A01"))

    tls = {"cert_file": str(tmp_path / "server.pem"), "ca_file": tmp_path / "ca.pem"}
    async with Ward(tls=tls).running() as ward:
        with suppress(OSError):
            await asyncio.to_thread(exchange)
        await eventually(lambda: "TLS" in ward.listener.report().cause)
        assert ward.beds() == {}
        authority.issue_cert("engine.test").configure_cert(context)
        assert b"MSA|AA" in await asyncio.to_thread(exchange)
