"""The link to a serial line or a socket."""
