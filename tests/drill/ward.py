"""What speaks to the daemon during a drill. Each source notes what it has said, for the judge."""

import os
import socket
import threading
import time
import tty
from contextlib import suppress
from datetime import UTC, datetime

from tests.drill.judge import FAST, Reading
from tests.support.waiting import free_port

BEDS = ("01", "02", "03", "04")
"""Beds on MQTT, each with one patient throughout and a heart rate that sets off the rule."""
BUSY_BEDS = ("05", "06")
"""Beds on MQTT whose patients the ADT feed keeps changing."""
SERIAL_BED, MONITOR_BED, LAST_BED = "07", "08", "99"
RULE = f'[rules.fast]\npriority = "high"\nsteps = [{{ when = "hr > {FAST}" }}]\n'
_RETRY_S = 0.05


def now_ms():
    return time.time_ns() // 1_000_000


class MqttBeds:
    def __init__(self, broker, random):
        self.published = []
        self.patients = {bed: f"P{bed}" for bed in (*BEDS, *BUSY_BEDS, LAST_BED)}
        """A bed that is left out is silent."""
        self.lock = threading.Lock()
        self._broker, self._random = broker, random

    def publish(self, bed):
        number = len(self.published)
        values = {"hr": self._random.randint(50, 150 if bed in BEDS else FAST), "spo2": self._random.randint(85, 100)}
        if number % 10 == 0:  # a cuff result that no recent one equals, since an equal one is a repeat
            values |= {"nibp_sys": 110 + number // 10 % 89, "nibp_dia": 50 + number // 10 % 29, "nibp_mean": 90}
        with self.lock:
            if bed not in self.patients:
                return
            reading = Reading(f"ICU^{bed}", now_ms(), self.patients[bed], values)
        self._broker.publish(f"icu/{bed}/vitals", {"time": reading.time_ms, **values})
        self.published.append(reading)


class SerialLines:
    """Lines without a time, so each has values that no other has. What is sent while the daemon is down is lost."""

    OPTIONS = 'options = { columns = ["hr", "spo2", "pulse"] }'

    def __init__(self):
        self.written = []

    def next_line(self):
        number = len(self.written)
        self.written.append({"hr": 50 + number % 90, "spo2": 85 + number // 90 % 16, "pulse": 50 + number // 1440})
        return b"%(hr)d,%(spo2)d,%(pulse)d\r\n" % {name.encode(): value for name, value in self.written[-1].items()}


class SerialDevice(SerialLines):
    def __init__(self):
        super().__init__()
        self._device, self._port = os.openpty()
        tty.setraw(self._port)
        self.url = os.ttyname(self._port)

    def speak(self):
        os.write(self._device, self.next_line())

    def close(self):
        os.close(self._device)
        os.close(self._port)


class _MllpSender:
    """Speaks from a thread, and sends each message again until the daemon answers AA, as a real sender does."""

    def __init__(self, pause_s):
        self.port = free_port()
        self._pause_s, self._ending, self._abandoned = pause_s, threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._connection = None

    def start(self):
        self._thread.start()

    def finish(self):
        """Returns once the last message is acknowledged."""
        self._ending.set()
        self._thread.join(60)
        assert not self._thread.is_alive(), f"{type(self).__name__} gets no AA"

    def abandon(self):
        self._ending.set()
        self._abandoned.set()

    def _run(self):
        while not self._ending.wait(self._pause_s):
            self._speak()
        self._hang_up()

    def _send(self, *segments):
        while not self._abandoned.is_set():
            with suppress(OSError):
                self._connection = self._connection or socket.create_connection(("127.0.0.1", self.port), 2)
                self._connection.sendall(b"\x0b%s\r\x1c\r" % "\r".join(segments).encode())
                if b"\rMSA|AA|" in self._connection.recv(65536):
                    return
            self._hang_up()
            time.sleep(_RETRY_S)

    def _hang_up(self):
        if self._connection:
            self._connection.close()
        self._connection = None


class Hl7Monitor(_MllpSender):
    def __init__(self, random):
        super().__init__(pause_s=0.1)
        self.published, self._random = [], random

    def _speak(self):
        reading = Reading(f"ICU^{MONITOR_BED}", now_ms(), f"P{MONITOR_BED}", {"hr": self._random.randint(50, FAST)})
        self.published.append(reading)
        self._send(
            rf"MSH|^~\&|MONITOR||||{_hl7_time(reading.time_ms)}||ORU^R01|M{len(self.published)}|P|2.6|||AL|NE",
            f"OBR|1||||||{_hl7_time(reading.time_ms)}",
            f"OBX|1|NM|147842^^MDC|1.1.1.1|{reading.values['hr']}||||||R",
        )


class AdtFeed(_MllpSender):
    """Discharges a patient and admits the next. The next one's readings begin before the daemon has heard of them."""

    def __init__(self, beds, random):
        super().__init__(pause_s=0.3)
        self.moves, self._beds, self._random = 0, beds, random

    def _speak(self):
        self.moves += 1
        bed, arriving = self._random.choice(BUSY_BEDS), f"Q{self.moves}"
        with self._beds.lock:  # a reading that came before a late discharge could only go to the one who has left
            leaving, at_ms = self._beds.patients.pop(bed), now_ms() + 1
        self._move("A03", leaving, bed, at_ms)
        time.sleep(0.002)
        self._beds.patients[bed] = arriving
        time.sleep(self._random.uniform(0, 0.3))
        self._move("A01", arriving, bed, at_ms)

    def _move(self, event, patient, bed, at_ms):
        self._send(
            rf"MSH|^~\&|HIS|GH|VG|ICU|{_hl7_time(at_ms)}||ADT^{event}|{event}-{self.moves}|P|2.5",
            f"EVN|{event}|{_hl7_time(at_ms)}",
            f"PID|1||{patient}^^^^MR",
            f"PV1|1|I|ICU^{bed}",
        )


def _hl7_time(time_ms):
    return f"{datetime.fromtimestamp(time_ms // 1000, UTC):%Y%m%d%H%M%S}.{time_ms % 1000:03}+0000"
