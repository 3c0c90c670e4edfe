"""The baseline with msgspec, under an outer loop that drains `loop_read` and writes the acknowledgements together."""

import select
from socket import socket
from typing import cast

from msgspec import json

from benchmarks.peers.paho_only import subscriber

if __name__ == "__main__":
    client = subscriber(lambda message: json.decode(message.payload))
    client.on_socket_register_write = lambda *_: None
    connection = [cast(socket, client.socket())]
    while True:
        client.loop_write()
        client.loop_misc()
        if select.select(connection, [], [], 1)[0]:
            client.loop_read()
            while select.select(connection, [], [], 0)[0]:
                client.loop_read()
