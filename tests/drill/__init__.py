"""The seeded drill: `python -m tests.drill --kills N --seed S`. It leaves the evidence of a fault in `build/drill/`.

Kills. The real process reads six MQTT beds, a serial device and a monitor that sends HL7, while an ADT feed moves
patients. It delivers to an HL7 engine and to a FHIR server in each mode, all of which at times answer badly or not at
all. It is killed in start-up, at work, in a drain, after a broker restart, while no write succeeds, and on a full disk.
The verdict never asks the daemon. It checks no order at the beds that the feed moves, since a new reading may overtake
a held one. The disk is filled only while the backlog is small, since the budget would give up part of a large one.

Corruptions. The daemon starts on a store with flipped bits, a page of zeros or a cut end. It must deliver a new reading
from each bed, send nothing altered, and report each reading and patient that it has lost.
"""
