"""Compares and combines what messages say about a patient."""

from msgspec.structs import asdict, replace

from adapter.core.entities import Patient
from adapter.patients.model import ERASED

NO_VISIT = "N"
"""The class in a PV1 that is only a stub."""


def is_outpatient(patient: Patient) -> bool:
    return patient.patient_class in ("O", "R")


def same_visit(one: Patient, other: Patient) -> bool:
    """Whether nothing tells two visits apart: by their visit numbers, else by their accounts."""
    if one.visit and other.visit:
        return one.visit == other.visit
    return not one.account or not other.account or one.account == other.account


def has_numbers(patient: Patient, numbers: Patient) -> bool:
    """Whether the patient's visit is the one that `numbers` names: by its visit number, else by its account."""
    if numbers.visit and patient.visit:
        return patient.visit == numbers.visit
    return bool(numbers.account) and patient.account == numbers.account


def other_numbers(patient: Patient) -> tuple[str, ...]:
    """What a wristband may bear instead of the patient's id."""
    return patient.visit, patient.account, *(each[0] for each in patient.other_ids)


def person(patient: Patient) -> Patient:
    """The patient without what belongs to one visit."""
    return replace(patient, visit="", account="", patient_class="", location=())


def updated(known: Patient, sent: Patient) -> Patient:
    """What is known after a message: a detail that it leaves empty stays, and one that it sends as null is erased."""
    changes = {name: "" if value == ERASED else value for name, value in asdict(sent).items() if value}
    return replace(known, **changes | {"shares_id": sent.shares_id})


def renumbered(patient: Patient, new: Patient) -> Patient:
    return replace(patient, visit=new.visit or patient.visit, account=new.account or patient.account)
