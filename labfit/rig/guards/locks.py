"""Keeping a second LabFit off an instrument, by whatever address it comes."""

import hashlib
import os
import re
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import Timeout

from labfit.folders import folder
from labfit.locks import lock
from labfit.rig.errors import InUse


def place(address: str) -> str:
    """One spelling for an address, with links followed and host names looked up."""
    address = address.strip()
    if Path(address).is_absolute():
        address = os.path.realpath(address)
    if host := re.match(r"(?i)(?:tcpip\d*::|\w+://)([\w.-]+)", address):
        with suppress(OSError, UnicodeError):  # opening it will say what is wrong
            address = (
                address[: host.start(1)] + socket.gethostbyname(host[1]) + address[host.end() :]
            )
    return re.sub(r"^(tcpip|usb|gpib)0|::inst0|::instr$", r"\1", address.lower())


def unit(identity: str) -> str | None:
    """What tells an instrument from others of its model, if it has a serial number."""
    fields = [field.strip() for field in identity.split(",")]
    if len(fields) > 2 and fields[2].strip("0"):
        return ",".join(fields[:3])
    return identity if re.search(r"SN:0*[^0]", identity) else None


def hold(stack: ExitStack, key: str, label: str, address: str) -> None:
    """Lock a place or a unit until the stack closes."""
    try:
        stack.enter_context(lock(folder("locks") / hashlib.sha256(key.encode()).hexdigest()[:20]))
    except Timeout:
        raise InUse(
            f"The rig is in use: another LabFit holds its {label} at {address}. "
            "Stop that one first."
        ) from None
