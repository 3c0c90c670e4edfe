"""Puts a stored job into words, for `queue` and `explain`."""

from datetime import tzinfo
from typing import Any

from adapter.cli.output import local, say, say_block
from adapter.core.text import format_value
from adapter.store.schema import Misplaced

_MISPLACED = {
    Misplaced.LISTED: ", UNDER THE WRONG PATIENT",
    Misplaced.RETRACTED: ", under the wrong patient, and retracted",
    Misplaced.DISMISSED: ", under the wrong patient, and dismissed",
}


def summarise(job: dict[str, Any], zone: tzinfo) -> str:
    """One line: when it was measured, what it holds, and what became of it."""
    content = " ".join(
        filter(None, [job["event"], *(f"{name}={format_value(value)}" for name, value in job["values"].items())])
    )
    content = f"withdrawal of {content}" if job["kind"] == "withdrawal" else content
    held = "held" if job["reason"] else "held, as the bed is unassigned"
    state = {"delivered": "acknowledged", "held": held}.get(job["state"], job["state"])
    reason = f" ({reason_of(job)})" if job["reason"] else ""
    return f"{local(job['time_ms'], zone)} {job['device']} {content} -> {job['destination']}: {state}{reason}"


def show_job(job: dict[str, Any], zone: tzinfo) -> None:
    """Print the job with each of its messages and their answers."""
    say(f"#{job['id']} {summarise(job, zone)}", bold=True)
    say(f"  bed {job['bed'] or 'none'}, patient {job['patient_id'] or 'none'}")
    for label, key in (("the device's clock showed", "device_ms"), ("it reached the box at", "received_ms")):
        if job[key] and job[key] > 0:
            say(f"  {label} {local(job[key], zone)}")
    for message in job["messages"]:
        say(f"  message {message['message_id']}: {message['fate']}{_MISPLACED.get(message['misplaced'], '')}")
        say_block(message["payload"])
        if message["answer"]:
            say("  answer" + (f" at {local(message['answered_ms'], zone)}:" if message["answered_ms"] else ":"))
            say_block(message["answer"])
    if not job["messages"]:
        say("  it has not left the box")


def reason_of(job: dict[str, Any]) -> str:
    """Why the job is parked, held or discarded, on one line."""
    return str(job["reason"]).replace("\n", ": ", 1)
