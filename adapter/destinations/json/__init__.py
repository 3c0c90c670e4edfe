"""JSON messages, for a webhook or an MQTT broker."""
