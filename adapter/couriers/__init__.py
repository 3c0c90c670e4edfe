"""The I/O towards the hospital: one attempt to deliver one message."""
