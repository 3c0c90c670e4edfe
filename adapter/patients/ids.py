"""Chooses, among the ids that a message or a device gives for a patient, the one that counts at this site."""

from collections.abc import Sequence

from adapter.core.model import PatientId
from adapter.patients.settings import Patients

MAX_ID_LENGTH = 64


def chosen_id(ids: Sequence[PatientId], config: Patients) -> PatientId | None:
    """The id of `id_type` under `id_authority`, else the only one. None if that leaves none or several."""
    ours = [each for each in ids if config.id_authority in (None, each.authority)]
    if not ours and len(ids) == 1 and not ids[0].authority:
        ours = list(ids)
    chosen = [each for each in ours if each.id_type.upper() == config.id_type.upper()] or ours
    return chosen[0] if len({each.id for each in chosen}) == 1 else None


def is_valid_id(text: str) -> bool:
    """Whether text that a person typed, or a device sent, can be a patient's id."""
    return 0 < len(text) <= MAX_ID_LENGTH and text.isprintable() and text != '""' and "\ufffd" not in text
