"""Programs that do part of the daemon's job.

Each `paho_*` takes the broker's port, the receiver's port and a message count.
"""
