"""HL7 v2 messages, rendered from prepared segments."""
