"""The reading path. All of its state belongs to the event loop's thread."""
