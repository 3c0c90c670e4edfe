"""Fixed inputs. Each function gives what came of them, to be compared with what came of them under the release."""

import shutil

from tests.compatibility.ward import MARKER_BED, RELEASE, iso
from tests.support.waiting import wait_for

CUFF = {"nibp_sys": 118, "nibp_dia": 76, "nibp_mean": 90}


def chart_a_morning(ward):
    """Vitals, events, an empty bed, a transfer, a merge and an assignment, from an empty store."""
    ward.start()
    ward.adt("A01", "M", MARKER_BED, 0)
    ward.adt("A01", "A", "01", 0)
    ward.adt("A01", "B", "02", 0)
    ward.adt("A02", "B", "03", 20)
    ward.adt("A03", "B", "03", 40)

    ward.measure("01", 1, hr=72, spo2=97, rr=14, temp=36.8)
    ward.measure("01", 2, hr=73.5, spo2=None, temp=98.6)  # no value, and one that cannot be
    ward.measure("01", 12, 13, **CUFF)  # the second is the monitor's repeat
    ward.measure("01", 14, temp=36.9, rr=15)
    ward.measure("01", 20, 25, spo2=88)
    ward.measure("01", 26, spo2=78)
    ward.measure("01", 30, 35, spo2=95, temp=37.4)
    ward.measure("01", 40, nibp_sys=80, nibp_dia=50, nibp_mean=60)
    ward.measure("01", 50, nibp_sys=78, nibp_dia=48, nibp_mean=58)
    ward.measure("01", 60, **CUFF)
    ward.measure("02", 19, 20, hr=81)
    ward.measure("03", 19, 20, 39, 40, hr=82)
    ward.drain(100)

    ward.adt("A40", "C", None, 110, merged="A")
    ward.measure("01", 120, 140, hr=74)
    ward.vitalgate.run("patient", "assign", "ICU^05", "D", "--since", iso(130))
    ward.measure("05", 130, hr=75)
    ward.drain(200)
    return ward.take_received()


def go_on_from_the_store(ward):
    """Lists the store that `247900f/record.py` filled, delivers its queue, and carries on with its patients."""
    shutil.copytree(RELEASE / "state", ward.vitalgate.state_dir)
    queue = ward.json("queue", "list")
    found = {
        "queue": queue,
        "shown": [ward.json("queue", "show", number) for number in (1, 3, queue[0]["id"])],
        "patients": ward.json("patient", "list"),
        "misplaced": ward.json("patient", "misplaced"),
        "status": ward.json("status", expect=1),
    }

    ward.start()
    ward.wait_for_empty_queues()
    found["delivered"] = ward.take_received()

    ward.vitalgate.run("queue", "resend", "--all")
    ward.vitalgate.run("patient", "retract", "--yes")
    ward.adt("A01", "G", "06", 0)  # whose readings were held
    ward.drain(1000)
    found["after the operator"] = ward.take_received()

    ward.adt("A01", "A", "01", 0)  # a repeat
    ward.adt("A12", "B", "02", 1010)  # cancels a stored transfer
    ward.adt("A13", "E", "05", 1010)  # cancels a stored discharge
    ward.adt("A02", "OLD", "08", 1010)  # by an id that a stored merge replaced
    ward.measure("01", 1020, hr=70, **CUFF)  # the cuff's result is the stored one
    ward.measure("01", 1030, 1035, spo2=96)  # ends the stored episode
    for bed in ("02", "05", "07", "08"):
        ward.measure(bed, 1040, hr=71)
    ward.drain(1100)
    wait_for(lambda: not ward.vitalgate.status()["events"])
    found["afterwards"] = ward.take_received()
    found["patients afterwards"] = ward.json("patient", "list")
    misplaced = ward.json("patient", "misplaced")  # its order and row numbers depend on which receiver was quickest
    found["misplaced afterwards"] = sorted([m["message_id"], m["sent_as"], m["belongs_to"]] for m in misplaced)
    return found
