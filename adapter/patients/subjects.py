"""The keys of subjects. A *subject* is what readings are about, as far as the device that gives them can say.

It is a bed, whose key is its name; a device that is attached to one patient after another; or a patient who is in none
of our beds. A bed's name has at most three components, so no other key can be mistaken for one.
"""

from adapter.core.ids import digest

_DEVICE, _PATIENT = "^^^device ", "^^^patient "


def device_subject(name: str) -> str:
    return _DEVICE + name


def patient_subject(patient_key: str) -> str:
    """The key for a patient without a bed. It holds a hash, since subjects outlast the retention of patients' ids."""
    return _PATIENT + digest(patient_key)


def is_bed(subject: str) -> bool:
    return not subject.startswith("^^^")


def device_of(subject: str) -> str | None:
    """The device's name, if the subject is a device."""
    return subject.removeprefix(_DEVICE) if subject.startswith(_DEVICE) else None


def in_words(subject: str) -> str:
    """A bed's name, or `device NAME`."""
    return subject.removeprefix("^^^")
