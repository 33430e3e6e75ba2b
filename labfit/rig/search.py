"""Looking for instruments. It broadcasts on the network, so call it only when an operator asks."""

from dataclasses import dataclass

from labfit.rig.errors import RigError


@dataclass(frozen=True)
class Found:
    address: str  # as a rig file takes it
    description: str


def search() -> list[Found]:
    """The VISA instruments and serial ports in reach. None is opened: it may be someone else's."""
    import pyvisa
    from serial.tools.list_ports import comports

    try:
        addresses = pyvisa.ResourceManager().list_resources()
    except (pyvisa.Error, OSError, ValueError) as error:
        raise RigError(f"The search failed: {error}. Type the address instead.") from error
    visa = [Found(a, "VISA instrument") for a in sorted(addresses) if not a.startswith("ASRL")]
    return visa + [Found(port.device, port.description) for port in sorted(comports())]
