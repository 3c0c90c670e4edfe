"""The HL7 v2 codec and its MLLP framing, shared by the ADT listener, the HL7 destination and drivers."""
