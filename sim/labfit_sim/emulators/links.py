"""Sockets on 127.0.0.1 and pseudo-terminals, with the faults that belong to a link."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase

from labfit_sim.emulators import faults
from labfit_sim.emulators.rack import Emulator, Message

HOST = "127.0.0.1"


def _answer(instrument: Emulator, message: Message) -> bytes:
    """The work of simulating counts as the instrument's time, and so not as the host's."""
    start = instrument.heard_at = time.monotonic()
    before = time.thread_time()
    reply = instrument.answer(message)
    instrument.rack.spend(time.thread_time() - before, start)
    return reply


def _converse(
    instrument: Emulator, stream: BufferedIOBase, send: Callable[[bytes], object]
) -> None:
    rack, late = instrument.rack, b""
    on_network = faults.DROPPED in instrument.fault_kinds
    while (message := instrument.read(stream)) and not rack.closed:
        with rack.lock:
            instrument.received += message.size
            instrument.be_meddled_with()
            if instrument.lose_power() or instrument.strikes(faults.DROPPED):
                if on_network:
                    return
                continue
            reply = _answer(instrument, message)
            if reply and instrument.strikes(faults.TIME_OUT):
                reply = b""
            elif reply:
                # A late reply comes when it does most harm: as the answer to the next query.
                reply, late = instrument.late_reply + late + reply, b""
                instrument.late_reply = b""
                if instrument.strikes(faults.LATE_REPLY):
                    if instrument.keeps_replies:
                        instrument.late_reply = reply
                    else:
                        late = reply
                    reply = b""
            instrument.sent += len(reply)
        if (busy := instrument.busy_until - time.monotonic()) > 0:
            time.sleep(busy)
        if reply:
            send(reply)


def _start(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name="emulator", daemon=True)
    thread.start()
    return thread


@contextmanager
def on_socket(instrument: Emulator) -> Iterator[int]:
    """Take any number of connections on a free port, which this gives."""
    rack, connections = instrument.rack, dict[socket.socket, threading.Thread]()

    def attend(connection: socket.socket) -> None:
        def hang_up() -> None:
            _shut(connection)

        with rack.lock:
            if faults.DROPPED in instrument.fault_kinds:  # a serial port outlives its instrument
                instrument.hang_ups.add(hang_up)
        try:
            with suppress(OSError), connection, connection.makefile("rb") as stream:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _converse(instrument, stream, connection.sendall)
        finally:
            with rack.lock:
                instrument.hang_ups.discard(hang_up)
                del connections[connection]

    def accept() -> None:
        while not rack.closed:
            with suppress(ConnectionError):
                connection, _ = listener.accept()
                with rack.lock:
                    connections[connection] = _start(attend, connection)

    with socket.create_server((HOST, 0)) as listener:
        acceptor = _start(accept)
        try:
            yield listener.getsockname()[1]
        finally:
            rack.close()
            with suppress(OSError):  # nothing else wakes accept() on every system
                socket.create_connection(listener.getsockname()).close()
            acceptor.join()
            with rack.lock:
                left = dict(connections)
            for connection, thread in left.items():
                _shut(connection)
                thread.join()


def _shut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def on_serial_port(instrument: Emulator) -> Iterator[str]:
    """Listen on a pseudo-terminal or, on Windows, a socket. Gives the name that pyserial opens."""
    if sys.platform == "win32":
        with on_socket(instrument) as port:
            yield f"socket://{HOST}:{port}"
    else:
        import tty

        ours, theirs = os.openpty()  # with their end held open, clients may come and go
        tty.setraw(theirs)

        def attend() -> None:
            with suppress(OSError), os.fdopen(ours, "rb") as stream:
                _converse(instrument, stream, lambda reply: os.write(ours, reply))

        thread = _start(attend)
        try:
            yield os.ttyname(theirs)
        finally:
            instrument.rack.close()
            with suppress(OSError):
                os.write(theirs, b"\n")  # wakes the reader
            os.close(theirs)
            thread.join(timeout=1)
