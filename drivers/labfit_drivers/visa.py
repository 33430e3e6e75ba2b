"""One VISA connection, on which nothing hangs and no reply answers the wrong question."""

import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import pyvisa

from labfit.rig.errors import Fault, WrongInstrument
from labfit.rig.protocols import TRANSCRIPT
from labfit.rig.settings import Connection

IDENTITY = re.compile(r"[A-Za-z][ -+\--~]*(,[ -+\--~]*){3}")  # four printable fields
CHUNK = 256 * 1024  # bytes; the time-out applies to each


@cache
def manager() -> pyvisa.ResourceManager:
    return pyvisa.ResourceManager()


class Link:
    """A failed exchange closes the link, since its reply could still arrive later."""

    _opening = threading.Lock()

    def __init__(self, connection: Connection) -> None:
        self.address, self.timeout = connection.address.strip(), connection.timeout
        self.lock = threading.RLock()
        self._resource: Any = None
        self._socket: socket.socket | None = None

    def open(self) -> str:
        """Connect, discard what an earlier connection left unread, and return the identity."""
        with self.lock:
            self.close()
            with self._opening:
                visa = manager()
            try:
                patience = int(self.timeout * 1000)
                self._resource = visa.open_resource(self.address, open_timeout=patience)
            except Exception as error:  # pyvisa-py raises bare Exceptions
                invalid = pyvisa.constants.StatusCode.error_invalid_resource_name
                if getattr(error, "error_code", None) == invalid:
                    raise WrongInstrument(
                        f"{self.address!r} is not a VISA address. Write one such as "
                        "TCPIP::HOST::INSTR, TCPIP::HOST::PORT::SOCKET or USB::...::INSTR."
                    ) from None
                raise Fault(f"Cannot connect to {self.address}: {_reason(error)}") from error
            with self._exchange("*IDN?"):
                self._tune()
                deadline = time.monotonic() + self.timeout
                self._request("*IDN?", self.timeout)
                while not IDENTITY.fullmatch(identity := self._read()):
                    if time.monotonic() > deadline:
                        raise TimeoutError
                # That may itself have been an old reply, with ours still to come.
                self.write("*ESR?")
                while self._read() == identity:
                    if time.monotonic() > deadline + self.timeout:
                        raise TimeoutError
            return identity

    def close(self) -> None:
        with self.lock:
            resource, self._resource, self._socket = self._resource, None, None
            with suppress(Exception):  # a dead peer cannot say goodbye
                resource.close()

    def write(self, command: str, block: bytes | None = None) -> None:
        """Send a command, and after it `block` as IEEE 488.2 binary data."""
        message = command.encode("ascii")
        if block is not None:
            size = str(len(block))
            message, command = (
                b"".join([message, f"#{len(size)}{size}".encode(), block, b"\n"]),
                f"{command}<{size} bytes>",
            )
        else:
            message += b"\n"
        with self._exchange(command):
            TRANSCRIPT.debug("%s > %s", self.address, command)
            if self._socket:  # pyvisa-py's own socket write has no time-out
                for start in range(0, len(message), CHUNK):
                    self._socket.sendall(message[start : start + CHUNK])
            else:
                self._resource.write_raw(message)

    def ask(self, query: str, patience: float = 1) -> str:
        """`patience` multiplies the time-out, for work that is known to be slow."""
        with self._exchange(query):
            self._request(query, self.timeout * patience)
            return self._read()

    def ask_block(self, query: str) -> bytes:
        with self._exchange(query):
            resource = self._resource
            self._request(query, self.timeout)
            resource.read_termination = None  # or each LF in the data would end a read
            head = resource.read_bytes(2)
            if not re.fullmatch(rb"#[1-9]", head):
                raise ValueError(f"its reply starts with {head!r}, not with a block")
            size = int(resource.read_bytes(int(head[1:])))
            data: bytes = resource.read_bytes(size + 1)
            resource.read_termination = "\n"
            TRANSCRIPT.debug("%s < <%d bytes>", self.address, size)
            if data[-1:] != b"\n":
                raise ValueError("its block is not as long as its header says")
            return data[:-1]

    def _request(self, query: str, timeout: float) -> None:
        self._resource.timeout = timeout * 1000
        self.write(query)
        if self._socket:  # pyvisa-py would spin on a closed socket until its time-out
            self._socket.settimeout(timeout)
            if not self._socket.recv(1, socket.MSG_PEEK):
                raise ConnectionError("it hung up")

    def _read(self) -> str:
        reply: str = self._resource.read_raw().decode("latin-1").strip()
        TRANSCRIPT.debug("%s < %.300a", self.address, reply)
        return reply

    def _tune(self) -> None:
        self._resource.read_termination, self._resource.chunk_size = "\n", CHUNK
        session = getattr(self._resource.visalib, "sessions", {}).get(self._resource.session)
        if isinstance(raw := getattr(session, "interface", None), socket.socket):
            # pyvisa-py leaves Nagle's algorithm on, which adds 40 ms to a query after a write.
            raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            raw.settimeout(self.timeout)
            self._socket = raw
            setattr(session, "max_recv_size", CHUNK)  # noqa: B010
        else:
            with suppress(pyvisa.VisaIOError):  # not every transport has a device clear
                self._resource.clear()

    @contextmanager
    def _exchange(self, command: str) -> Iterator[None]:
        with self.lock:
            if self._resource is None:
                raise Fault(f"The connection to {self.address} is closed.")
            try:
                yield
            except BaseException as error:
                self.close()
                if isinstance(error, Fault) or not isinstance(error, Exception):
                    raise
                TRANSCRIPT.debug("%s ! %r", self.address, error)
                raise Fault(f"{self.address} failed at {command:.40}: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    timed_out = getattr(error, "error_code", None) == pyvisa.constants.StatusCode.error_timeout
    text = "no reply in time" if timed_out or isinstance(error, TimeoutError) else str(error)
    return f"{text.rstrip('.')}. Check its power, cable and address."
