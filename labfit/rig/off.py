"""Turning sources off by their addresses, each as soon as it answers."""

import difflib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from labfit.rig.guards import locks
from labfit.rig.plugins import drivers, open_instrument
from labfit.rig.settings import Connection


def off_by_address(sources: Mapping[str, Connection]) -> dict[str, object]:
    """Why each source that may still be on could not be turned off. Raises InUse if one is held."""
    failures: dict[str, object] = {}
    places: dict[str, str] = {}
    with ExitStack() as stack:
        for label, connection in sources.items():
            if (other := places.setdefault(key := locks.place(connection.address), label)) == label:
                locks.hold(stack, key, label, connection.address)
            else:
                failures[label] = f"It has the address of the {other}."
        with ThreadPoolExecutor(len(places) or 1) as pool:
            futures = {k: pool.submit(_turn_off, k, sources[k]) for k in places.values()}
    return failures | {k: error for k, future in futures.items() if (error := future.exception())}


def _turn_off(label: str, connection: Connection) -> None:
    role = label.split()[0]
    names = difflib.get_close_matches((connection.driver or "").lower(), drivers(role), 1)
    if connection.driver not in drivers(role):
        connection = connection.model_copy(update={"driver": next(iter(names), None)})
    with closing(open_instrument(role, connection)) as source, ExitStack() as stack:
        if unit := locks.unit(source.identity):
            locks.hold(stack, unit, label, connection.address)
        source.off()
