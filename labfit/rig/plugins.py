"""Finding the driver for each instrument of a rig file, and keeping others off it."""

import hashlib
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.metadata import entry_points
from typing import Any

from filelock import Timeout

from labfit.folders import folder
from labfit.locks import lock
from labfit.rig.errors import Fault, RigError, WrongInstrument
from labfit.rig.settings import Connection, RigSettings

ATTEMPTS = 2  # a killed host can leave an instrument in the middle of a reply


def drivers(role: str) -> dict[str, Any]:
    """The installed drivers for a generator, scope, bias or laser, by name."""
    classes = {point.name: point.load() for point in entry_points(group="labfit.drivers")}
    return {name: driver for name, driver in classes.items() if driver.role == role}


def open_instrument(role: str, connection: Connection) -> Any:
    """Connect with the driver that is named, or else the one that knows the instrument."""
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
def opened(settings: RigSettings) -> Iterator[tuple[dict[str, Any], dict[str, RigError]]]:
    """Lock the rig, and give the instruments that answer and the errors of the rest, by label."""
    found: dict[str, Any] = {}
    errors: dict[str, RigError] = {}
    with ExitStack() as stack:
        _lock(settings, stack)
        with ThreadPoolExecutor(len(settings.connections)) as pool:
            futures = {
                label: pool.submit(open_instrument, label.split()[0], connection)
                for label, connection in settings.connections.items()
            }
        for label, future in futures.items():
            try:
                found[label] = future.result()
                stack.callback(found[label].close)
            except RigError as error:
                errors[label] = error
        yield found, errors


def _lock(settings: RigSettings, stack: ExitStack) -> None:
    """One lock for each instrument, since two rig files may describe the same bench."""
    labels: dict[str, str] = {}
    for label, connection in settings.connections.items():
        key = re.sub(
            r"^(tcpip|usb|gpib)0|::inst0|::instr$", r"\1", connection.address.strip().lower()
        )
        if labels.setdefault(key, label) != label:
            raise RigError(f"The {labels[key]} and the {label} have the same address. Correct one.")
        name = hashlib.sha256(key.encode()).hexdigest()[:20]
        try:
            stack.enter_context(lock(folder("locks") / name))
        except Timeout:
            raise RigError(
                f"The rig is in use: another LabFit holds its {label} at {connection.address}. "
                "Stop that one first."
            ) from None
