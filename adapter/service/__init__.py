"""The daemon as a service: its parts wired together, its signals, its control socket and its status."""
