"""`vitalgate patient list` and `history`"""

from adapter.cli.arguments import subject_named
from adapter.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from adapter.cli.output import local, say, say_json, say_table
from adapter.cli.patient.wrong_patient import AnyPlace, warn_of_misplaced
from adapter.core.clock import wall_ms
from adapter.core.times import FOREVER
from adapter.patients.subjects import device_of, in_words, is_bed
from adapter.service.control import ask
from adapter.service.site import load_config


def list_patients(config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Show who is in which bed, and on which device, now."""
    site = load_config(config)
    census = ask(site.state_dir, "census", now_ms=wall_ms())
    stays = [
        {
            "bed": s["bed"] if is_bed(s["bed"]) else None,
            "patient": s["patient"]["id"],
            "since": local(s["since_ms"], site.timezone),
            "until": None if s["until_ms"] == FOREVER else local(s["until_ms"], site.timezone),
            "source": s["source"],
            "user": s["user"],
        }
        | ({} if is_bed(s["bed"]) else {"device": device_of(s["bed"])})
        for s in sorted(census["stays"], key=lambda stay: stay["bed"])
    ]
    if as_json:
        say_json(stays)
        return
    rows = ([stay["bed"] or f"device {stay['device']}", *list(stay.values())[1:6]] for stay in stays)
    say_table(("BED", "PATIENT", "SINCE", "UNTIL", "SOURCE", "USER"), rows)
    for bed, cause in census["conflicts"].items():
        say(f"{in_words(bed)} is unassigned: {cause}", "yellow")
    warn_of_misplaced(census)


def history(bed: AnyPlace = None, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Show every change, with its source, time and user."""
    site = load_config(config)
    changes = ask(site.state_dir, "changes", bed=bed and subject_named(site, bed))
    say_table(
        ("RECORDED", "EFFECTIVE", "CHANGE", "BED", "PATIENT", "SOURCE", "USER"),
        (
            (
                *(local(c["recorded_ms"], site.timezone), local(c["at_ms"], site.timezone)),
                *(c["kind"], in_words(c["bed"]), c["patient_id"], c["source"], c["user"]),
            )
            for c in changes
        ),
    )
