"""`vitalgate patient assign`, `release`, `attach` and `detach`"""

from typing import Annotated, Any

import typer

from adapter.cli.arguments import known_bed, known_device
from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.cli.output import local, say
from adapter.cli.patient.wrong_patient import finish_rebinding, warn_of_misplaced
from adapter.cli.typed_times import parse_time
from adapter.cli.user import current_user
from adapter.core.clock import wall_ms
from adapter.core.errors import UsageError
from adapter.core.times import FOREVER, HOUR, MINUTE
from adapter.patients.ids import MAX_ID_LENGTH, is_valid_id
from adapter.patients.subjects import device_subject, in_words
from adapter.service.config import Config
from adapter.service.control import ask
from adapter.service.site import load_config

Bed = Annotated[str, typer.Argument(help="As in the configuration, such as 'ICU^07'.")]
DeviceName = Annotated[str, typer.Argument(help="As in the configuration, or as `status` names it.")]
PatientId = Annotated[str, typer.Argument(metavar="ID", help="The patient's id at the hospital.")]
Time = Annotated[
    str | None, typer.Option(help="Such as 02:14, 'yesterday 23:40', '20m ago' or ISO 8601.", metavar="TIME")
]


def assign(
    bed: Bed, patient_id: PatientId, since: Time = None, until: Time = None, config: ConfigFile = DEFAULT_CONFIG
) -> None:
    """Put a patient in a bed, from now or from an earlier time; with --until, for a past period only."""
    site = load_config(config)
    _give(site, known_bed(site, bed), patient_id.strip(), since, until)


def release(bed: Bed, since: Time = None, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Leave a bed without a patient, from now or from an earlier time."""
    site = load_config(config)
    _clear(site, known_bed(site, bed), since)


def attach(
    device: DeviceName,
    patient_id: PatientId,
    since: Time = None,
    until: Time = None,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Put a device on a patient, from now or from an earlier time; with --until, for a past period only."""
    site = load_config(config)
    if _patient_from(site, device) == "reading" and not until:
        raise UsageError(f"each reading of {device} names its own patient; give --since and --until to correct some")
    _give(site, device_subject(device), patient_id.strip(), since, until)


def detach(device: DeviceName, since: Time = None, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Take a device off its patient, now or at an earlier time."""
    site = load_config(config)
    if _patient_from(site, device) == "reading" and not since:
        raise UsageError(f"each reading of {device} names its own patient; give --since to undo a correction")
    _clear(site, device_subject(device), since)


def _patient_from(site: Config, device: str) -> str:
    if (patient_from := known_device(site, device).patient_from) == "bed":
        raise UsageError(f'{device} is fixed to its bed; use `patient assign`, or set patient_from = "association"')
    return patient_from


def _give(site: Config, subject: str, patient_id: str, since: str | None, until: str | None) -> None:
    now_ms, zone = wall_ms(), site.timezone
    if not is_valid_id(patient_id):
        raise UsageError(f"a patient id has 1 to {MAX_ID_LENGTH} printable characters")
    since_ms = moment(site, "--since", since, now_ms)
    until_ms = moment(site, "--until", until, now_ms) if until else None
    if until_ms is not None and until_ms <= since_ms:
        raise UsageError("--until must be later than --since")
    times = {"since_ms": since_ms, "until_ms": until_ms, "now_ms": now_ms}
    kind = {"id_type": site.patients.id_type, "authority": site.patients.id_authority or ""}
    changed = ask(site.state_dir, "assign", bed=subject, patient_id=patient_id, user=current_user(), **times, **kind)[
        "stays"
    ]
    if (charted_id := look_up(site, [patient_id], now_ms).get(patient_id, {}).get("id", patient_id)) != patient_id:
        say(f"{patient_id} has been merged into {charted_id}.", "yellow")
    period = f"from {local(since_ms, zone)}" + (f" to {local(until_ms, zone)}" if until_ms else "")
    say(
        f"{in_words(subject)}: patient {charted_id} {period}" + ("" if subject in changed else ", as on record already")
    )
    own = [stay for stay in changed.get(subject, ()) if stay["since_ms"] <= since_ms < stay["until_ms"]]
    if own and own[0]["until_ms"] < (until_ms or FOREVER):
        say(f"It ends at {local(own[0]['until_ms'], zone)}, when that patient left by the history.", "yellow")
    for other in changed.keys() - {subject}:
        say(f"{in_words(other)}: released for that time, as a patient is in one bed only")
    warn_of_misplaced(finish_rebinding(site))


def _clear(site: Config, subject: str, since: str | None) -> None:
    at_ms = moment(site, "--since", since, now_ms := wall_ms())
    changed = ask(site.state_dir, "release", bed=subject, at_ms=at_ms, user=current_user(), now_ms=now_ms)["stays"]
    say(f"{in_words(subject)}: no patient from {local(at_ms, site.timezone)}" + ("" if changed else "; it had none"))
    warn_of_misplaced(finish_rebinding(site))


def look_up(site: Config, ids: list[str], now_ms: int) -> dict[str, dict[str, Any]]:
    """What the history says of each of these ids that it knows: `id` after merges, and `is_discharged`."""
    return dict(ask(site.state_dir, "look_up", ids=ids, authority=site.patients.id_authority or "", now_ms=now_ms))


def moment(site: Config, option: str, text: str | None, now_ms: int) -> int:
    """Read the time of a change, and refuse one that is likely a slip."""
    typed = parse_time(option, text or "now", site.timezone, now_ms)
    if now_ms < ask(site.state_dir, "latest_time") - MINUTE:
        if not typed.has_date:  # "now" would rewrite the stay of whoever was in the bed back then
            raise UsageError(
                f"this box's clock is behind its last run; set it, or give the true date and time in {option}"
            )
    elif typed.ms > now_ms + MINUTE:
        raise UsageError(f"{option}: {text} lies in the future; the site's time zone is {site.timezone}")
    elif typed.day_is_guessed and now_ms - typed.ms > 12 * HOUR:  # a slip must not rewrite a whole day
        meant = local(typed.ms, site.timezone)
        raise UsageError(f"{option}: {text} was last over 12 hours ago; if you mean that, write '{meant}'")
    return typed.ms
