"""Early warning scores such as NEWS2: values derived from a patient's readings, and the event for a rise in risk."""
