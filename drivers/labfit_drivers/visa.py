"""One VISA connection, on which nothing hangs and no reply answers the wrong question."""

import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
import pyvisa
from pyvisa.resources import SerialInstrument, TCPIPSocket
from pyvisa.util import parse_ieee_block_header

from labfit.rig.errors import Fault, WrongInstrument
from labfit.rig.protocols import TRANSCRIPT
from labfit.rig.settings import Connection

IDENTITY = re.compile(r"[A-Za-z][^,]*(,[^,]*){3,}")  # four fields, or more
LONGEST_IDENTITY, STRAY_BYTES = 300, 8  # more of either is the rest of somebody's binary block
CHUNK = 256 * 1024  # bytes; the time-out applies to each
USB_ADVICE = (
    " A USB instrument also needs permission on Linux, and a driver on Windows:"
    ' see "USB" in docs/drivers.md.'
)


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
        self._framed = False  # whether the transport marks the end of each message
        self._after_block = False  # whose line ending, if it has one, is still unread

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
                advice = USB_ADVICE if self.address.upper().startswith("USB") else ""
                raise Fault(
                    f"Cannot connect to {self.address}: {_reason(error)}{advice}"
                ) from error
            with self._exchange("*IDN?"):
                self._tune()
                deadline = time.monotonic() + self.timeout
                self._request("*IDN?", self.timeout)
                while not (identity := _as_identity(self._read())):
                    if time.monotonic() > deadline:
                        raise TimeoutError
                # That may itself have been an old reply, with ours still to come.
                self.write("*ESR?")
                while later := _as_identity(self._read()):
                    identity = later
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

    def ask_block(self, query: str, size: int = -1) -> bytes:
        """IEEE 488.2 binary data. `size` is the bytes to expect of a `#0` block, which has none."""
        with self._exchange(query):
            self._request(query, self.timeout)
            self._resource.read_termination = None  # or each LF in the data would end a read
            if self._framed:
                data: bytes = self._resource.read_binary_values(
                    "B", container=np.array, expect_termination=False, data_points=size
                ).tobytes()
            else:
                data = self._read_unframed(size)
            self._resource.read_termination, self._after_block = "\n", True
            TRANSCRIPT.debug("%s < <%d bytes>", self.address, len(data))
            return data

    def _read_unframed(self, size: int) -> bytes:
        """PyVISA's reader starts by reading a line, which a block on a socket need not hold."""
        read = self._resource.read_bytes
        head = read(2)
        if self._after_block and (rest := head.lstrip(b"\r\n")) != head:
            head = rest + read(2 - len(rest))
        if not re.fullmatch(rb"#\d", head):
            raise ValueError(f"its reply starts with {head!r}, not with a block")
        _, stated = parse_ieee_block_header(head + read(int(head[1:])))
        if stated < 0 and size < 0:
            raise ValueError("its block does not state its length")
        return bytes(read(stated if stated >= 0 else size))

    def _request(self, query: str, timeout: float) -> None:
        self._resource.timeout = timeout * 1000
        self.write(query)
        if self._socket:  # pyvisa-py would spin on a closed socket until its time-out
            self._socket.settimeout(timeout)
            if not self._socket.recv(1, socket.MSG_PEEK):
                raise ConnectionError("it hung up")

    def _read(self) -> str:
        reply: str = self._resource.read_raw().decode("latin-1").strip()
        after_block, self._after_block = self._after_block, False
        if after_block and not reply:
            return self._read()
        TRANSCRIPT.debug("%s < %.300a", self.address, reply)
        return reply

    def _tune(self) -> None:
        self._resource.read_termination, self._resource.chunk_size = "\n", CHUNK
        self._framed = not isinstance(self._resource, TCPIPSocket | SerialInstrument)
        self._after_block = False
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


def _as_identity(reply: str) -> str:
    """The printable part of a reply that can be one to *IDN?, or else nothing."""
    text = re.sub(r"[^ -~]", "", reply).strip()
    plausible = len(reply) <= min(len(text) + STRAY_BYTES, LONGEST_IDENTITY)
    return text if plausible and IDENTITY.fullmatch(text) else ""


def _reason(error: Exception) -> str:
    timed_out = getattr(error, "error_code", None) == pyvisa.constants.StatusCode.error_timeout
    text = "no reply in time" if timed_out or isinstance(error, TimeoutError) else str(error)
    return f"{text.rstrip('.')}. Check its power, cable and address."
