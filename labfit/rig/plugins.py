"""Finding the driver for each instrument of a rig file, and keeping others off it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from labfit.rig.errors import Fault, InUse, RigError, WrongInstrument
from labfit.rig.guards import locks
from labfit.rig.script.instruments import LABEL, Script, ScriptGenerator, ScriptScope, locate
from labfit.rig.settings import Connection, RigSettings

ATTEMPTS = 2  # a killed host can leave an instrument in the middle of a reply


def drivers(role: str) -> dict[str, Any]:
    """The installed drivers for a generator, scope, bias or laser, by name."""
    classes = {point.name: point.load() for point in entry_points(group="labfit.drivers")}
    return {name: driver for name, driver in classes.items() if driver.role == role}


def open_instrument(role: str, connection: Connection) -> Any:
    """Connect with the driver that is named, or else the one that knows the instrument."""
    if isinstance(connection, Script):
        return ScriptGenerator(connection)
    candidates, wanted, refusal = drivers(role), connection.driver, ""
    for name in candidates:
        for attempt in range(1, ATTEMPTS + 1) if wanted in (None, name) else ():
            try:
                return candidates[name](connection)
            except WrongInstrument as error:
                refusal = f"{error} "
                break
            except Fault:
                if attempt == ATTEMPTS:
                    raise
    raise RigError(
        f"{refusal}There is no {role} driver {f'named {wanted!r}' if wanted else 'for it'}. "
        f"Check the address, or set driver to one of {', '.join(candidates)}."
    )


@contextmanager
def opened(
    settings: RigSettings, path: Path | None = None
) -> Iterator[tuple[dict[str, Any], dict[str, RigError]]]:
    """Lock the instruments, and give those that answer and the errors of the rest, by label.

    Each has its own locks, since two rig files may describe the same bench. The lock on its place
    keeps others from speaking to it, and the one on its identity covers its other addresses.
    """
    connections = settings.connections
    if settings.script:
        connections |= locate(settings.script, path, settings.channels, settings.simulated)
    found: dict[str, Any] = {}
    errors: dict[str, RigError] = {}
    with ExitStack() as stack:
        places: dict[str, str] = {}
        for label, connection in connections.items():
            if (other := places.setdefault(key := locks.place(connection.address), label)) != label:
                raise RigError(f"The {other} and the {label} have the same address. Correct one.")
            locks.hold(stack, key, label, connection.address)
        with ThreadPoolExecutor(len(connections)) as pool:
            futures = {
                label: pool.submit(open_instrument, label.split()[0], connection)
                for label, connection in connections.items()
            }
        for label, future in futures.items():
            try:
                found[label] = future.result()
                stack.callback(found[label].close)
            except RigError as error:
                errors[label] = error
        if busy := [error for error in errors.values() if isinstance(error, InUse)]:
            raise busy[0]
        units: dict[str, str] = {}
        for label, instrument in found.items():
            if unit := locks.unit(instrument.identity):
                if (other := units.setdefault(unit, label)) == label:
                    locks.hold(stack, unit, label, connections[label].address)
                elif other.split()[0] == label.split()[0]:
                    raise RigError(f"The {other} and the {label} are one instrument. Correct one.")
        if settings.script and LABEL in found:
            found["scope"] = ScriptScope(found[LABEL])
        yield found, errors
