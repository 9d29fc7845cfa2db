"""Ports for a server whose address must be known before it starts."""

import socket
import sys
from contextlib import contextmanager


@contextmanager
def reserved_port():
    """A port on 127.0.0.1 that a server may listen on, and that Linux meanwhile hands to nobody else."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port = reservation.getsockname()[1]
        if sys.platform != "linux":
            reservation.close()
        yield port
