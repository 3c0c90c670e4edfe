"""`vitalgate patient spo2-scale`"""

from typing import Annotated

import typer

from adapter.cli.arguments import subject_named
from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.cli.output import say
from adapter.cli.user import current_user
from adapter.core.clock import wall_ms
from adapter.core.errors import UsageError
from adapter.patients.ids import is_valid_id
from adapter.service.control import ask
from adapter.service.site import load_config


def spo2_scale(
    scale: Annotated[int | None, typer.Argument(min=1, max=2, help="1 or 2. Without it, the scale is shown.")] = None,
    bed: Annotated[str | None, typer.Option(help="For the patient who is now in this bed, or on this device.")] = None,
    patient_id: Annotated[str | None, typer.Option("--id", help="For this patient, wherever they are.")] = None,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Show or set a patient's SpO2 scale for NEWS2. Scale 2 is for a prescribed target of 88 to 92 %."""
    site = load_config(config)
    if bool(bed) == bool(patient_id):
        raise UsageError("name the patient with either --bed or --id")
    if patient_id and not is_valid_id(patient_id := patient_id.strip()):
        raise UsageError("--id: that cannot be a patient's id")
    who = {"subject": bed and subject_named(site, bed), "patient_id": patient_id, "now_ms": wall_ms()}
    answer = ask(site.state_dir, "spo2_scale", scale=scale, user=current_user(), **who)
    say(f"Patient {answer['patient']}: SpO2 scale {answer['scale']}" + (", from the next score on" if scale else ""))
    if not answer["is_known"]:
        say("The history has no patient with that id; check it.", "yellow")
    if not site.scores:
        say('No score is worked out: the configuration lacks scores = ["news2"].', "yellow")
