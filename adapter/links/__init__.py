"""The I/O towards devices: serial lines, sockets and MQTT."""
