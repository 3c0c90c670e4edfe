"""The HL7 v2 codec, for drivers of devices that speak HL7."""

from adapter.hl7.acknowledgement import acknowledgement
from adapter.hl7.message import Message, TooManySegments, parse
from adapter.hl7.mllp import Deframer, Frame, FrameError, frame
from adapter.hl7.segment import UNDECODABLE, Hl7Error, Repeat, Segment

__all__ = [
    "UNDECODABLE",
    "Deframer",
    "Frame",
    "FrameError",
    "Hl7Error",
    "Message",
    "Repeat",
    "Segment",
    "TooManySegments",
    "acknowledgement",
    "frame",
    "parse",
]
