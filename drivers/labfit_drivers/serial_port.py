"""What serial instruments share: a port that can be reopened, and an `off` that never queues."""

import errno
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import serial

from labfit.rig.errors import Fault, InUse, RigError, WrongInstrument
from labfit.rig.protocols import TRANSCRIPT
from labfit.rig.settings import Connection

BUSY = 0.2  # seconds to wait for the port before `off` talks over its user
TAKEN = (errno.EWOULDBLOCK, errno.EBUSY)


class SerialSource:
    baud: ClassVar[int]
    off_command: ClassVar[bytes]

    def __init__(self, connection: Connection) -> None:
        self.address, self.timeout = connection.address.strip(), connection.timeout
        is_remote = self.address.startswith(("socket://", "rfc2217://"))
        if not is_remote and ("://" in self.address or "::" in self.address):
            raise WrongInstrument(f"{self.address!r} is not a serial port. Write one such as COM3.")
        self.lock = threading.RLock()
        self.port: Any = None
        self.lit = False  # whether it has been on since the last `off`
        try:
            self._open()
            self.identity = self.identify()
        except BaseException:
            self.close()
            raise

    def identify(self) -> str:
        raise NotImplementedError

    def is_on(self) -> bool:
        raise NotImplementedError

    def turn_off(self) -> None:
        raise NotImplementedError

    def seen(self, is_on: bool) -> bool:
        """Note a reply to `is_on`, with the lock held."""
        self.lit |= is_on
        return is_on

    def reconnect(self) -> None:
        with self.lock:
            self._open()
            # USB ports get renumbered. A late reply may come before the identity.
            if not (identity := self.identify()).endswith(self.identity):
                self.close()
                raise Fault(f"{self.address} is now {identity}, and no longer {self.identity}.")

    def _open(self) -> None:
        with self.exchange("opening"):
            self.close()
            # RFC 2217 refuses a time-out for writes. Its socket has one of its own.
            patience = None if self.address.startswith("rfc2217://") else self.timeout
            options = {"timeout": self.timeout, "write_timeout": patience, "exclusive": True}
            try:
                self.port = serial.serial_for_url(self.address, self.baud, **options)
            except serial.SerialException as error:
                # On Windows, pyserial gives the cause only in its text.
                if error.errno in TAKEN or "PermissionError(13" in str(error):
                    raise InUse(
                        f"The rig is in use: another program holds {self.address}. "
                        "Stop that one first."
                    ) from error
                raise

    def close(self) -> None:
        with self.lock, suppress(Exception):  # an unplugged adapter cannot be closed
            self.port.close()

    def off(self) -> None:
        if self.lock.acquire(timeout=BUSY):
            self.lock.release()
        else:  # someone waits for a reply that may never come
            with suppress(Exception):
                self.send(self.off_command)
        with self.lock:
            self.lit = False
            with suppress(Fault):
                self.turn_off()
                if not self.is_on():
                    return
            self.reconnect()
            self.turn_off()
            if self.is_on():
                raise Fault(f"{self.address} did not turn its output off.")

    def send(self, message: bytes) -> None:
        TRANSCRIPT.debug("%s > %s", self.address, message.decode().strip())
        self.port.write(message)

    def heard(self, reply: bytes) -> bytes:
        TRANSCRIPT.debug("%s < %r", self.address, reply)
        return reply

    @contextmanager
    def exchange(self, command: str) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except RigError:
                raise
            except Exception as error:  # pyserial lets the platform's own errors through
                raise Fault(
                    f"{self.address} failed at {command}: {error}. Check its power, cable and port."
                ) from error
