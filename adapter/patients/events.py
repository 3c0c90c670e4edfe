"""What each ADT trigger event does. An event that is not listed only shows where its patient is."""

from adapter.patients.model import Kind

KINDS = {
    "A01": Kind.ADMIT,
    "A04": Kind.REGISTER,
    **dict.fromkeys(("A02", "A06", "A07", "A17"), Kind.TRANSFER),
    "A03": Kind.DISCHARGE,
    **dict.fromkeys(("A08", "A28", "A31"), Kind.UPDATE),
    "A11": Kind.CANCEL_ADMIT,
    "A12": Kind.CANCEL_TRANSFER,
    "A13": Kind.CANCEL_DISCHARGE,
    **dict.fromkeys(("A09", "A10", "A21"), Kind.AWAY),
    "A22": Kind.BACK,
    **dict.fromkeys(("A32", "A33", "A52", "A53"), Kind.CANCEL_ABSENCE),
    **dict.fromkeys(("A18", "A30", "A34", "A36", "A39", "A40", "A46", "A47"), Kind.MERGE),
    **dict.fromkeys(("A35", "A41", "A42", "A49", "A50"), Kind.RENUMBER),
    **dict.fromkeys(("A44", "A45"), Kind.MOVE_ACCOUNT),
    **dict.fromkeys(("A23", "A43"), Kind.DOUBT),
    "Z99": Kind.CORRECT,
}

CANCELS = {"A32": "A10", "A33": "A09", "A52": "A21", "A53": "A22"}
TEMPORARY_MOVES = ("A09", "A10", "A32", "A33")
CHANGES_OF_CLASS = ("A06", "A07")
ABOUT_THE_PERSON = ("A28", "A31")
"""Their PV1 is a stub, or out of date."""

IGNORED = {
    *("A05", "A38"),  # preadmission
    *("A14", "A15", "A16", "A25", "A26", "A27"),  # pending movements
    *("A19", "A20", "A60"),  # answer to a query, bed status, allergies
    *("A24", "A29", "A37"),  # links between persons, and deletion of one
}
"""These never say where a patient is now."""
