"""`vitalgate patient`"""

import typer

from adapter.cli.patient import census, changes, listings, spo2_scale, wrong_patient

patient = typer.Typer(no_args_is_help=True, help="Who is in which bed, and messages that went to the wrong patient.")
patient.command("assign")(changes.assign)
patient.command("release")(changes.release)
patient.command("attach")(changes.attach)
patient.command("detach")(changes.detach)
patient.command("import")(census.import_census)
patient.command("spo2-scale")(spo2_scale.spo2_scale)
patient.command("list")(listings.list_patients)
patient.command("history")(listings.history)
patient.command("misplaced")(wrong_patient.misplaced)
patient.command("retract")(wrong_patient.retract)
