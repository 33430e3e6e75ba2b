"""From a rig's name or file to an open Bench, and back to outputs off."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from labfit.errors import LabFitError, Remedy, Stopped
from labfit.events import Control, Notice
from labfit.rig.bench import Bench
from labfit.rig.errors import RigError
from labfit.rig.guards import addresses
from labfit.rig.limits import require_plausible
from labfit.rig.off import off_by_address
from labfit.rig.plugins import opened
from labfit.rig.protocols import Instruments, Latching
from labfit.rig.safety import Switchboard, may_be_on, stop_on_signals, uninterrupted
from labfit.rig.settings import Nominal, RigSettings

Rig = str | Path | RigSettings


@dataclass(frozen=True)
class Reached:
    name: str
    path: Path | None
    settings: RigSettings
    found: dict[str, Any]  # instruments, by their labels in `RigSettings.connections`
    errors: dict[str, RigError]  # of those that could not be opened


@contextmanager
def connect(rig: Rig, nominal: Nominal, control: Control) -> Iterator[Bench]:
    """Open a rig with nothing turned on, and turn everything off on leaving.

    `nominal` is what a simulated bench is built for; a rig file states its own values.
    """
    with (
        stop_on_signals(control.stop),
        reach(rig, nominal) as reached,
        operate(reached, control) as bench,
    ):
        yield bench


@contextmanager
def operate(reached: Reached, control: Control) -> Iterator[Bench]:
    settings, found = reached.settings, reached.found
    try:
        if reached.errors:
            raise RigError("\n".join(f"Cannot use the {k}. {e}" for k, e in reached.errors.items()))
        if reached.path:  # a simulated bench's loop comes from the recipe
            require_plausible(settings.loop)
        generators = {name: found[f"generator {name}"] for name in settings.generators}
        instruments = Instruments(generators, found["scope"], found.get("bias"), found.get("laser"))
        bench = Bench(reached.name, settings, instruments, control, reached.path)
    except LabFitError as error:
        if problems := turn_off(found):
            raise RigError("\n".join([str(error), *problems])) from error
        raise
    with closing(bench), bench.guarded(bench.off):
        if left_on := bench.retry(bench.left_on):
            text = (
                f"Left on before LabFit connected: {', '.join(left_on)}. "
                f"It goes off when this ends, or with {Remedy.OFF}."
            )
            control.emit(Notice(text, warning=True))
        if "loads" in bench.remarks:
            control.emit(Notice(bench.remarks["loads"]))
        yield bench


def switch_off(rig: Rig) -> list[str]:
    """Turn off every source that answers, and return their labels.

    It needs only their addresses, so a mistake elsewhere in the rig file does not stop it.
    """
    with suppress(Stopped), uninterrupted(), stop_on_signals(lambda: None):
        if isinstance(rig, RigSettings) or Path(rig).is_file():
            sources, lost = addresses.sources(rig if isinstance(rig, RigSettings) else Path(rig))
            labels, failures = list(sources), {**lost, **off_by_address(sources)}
            problems = [may_be_on(label, why) for label, why in failures.items()]
        else:
            with reach(rig, Nominal()) as reached:
                labels = [label for label in reached.found if label != "scope"]
                problems = turn_off(reached.found)
        if problems:
            raise RigError("\n".join([*problems, "Everything else is off."]))
    return labels


def clear_trip(rig: Rig) -> list[str]:
    """Have the sources forget a trip, and return the labels of those that can. Nothing turns on.

    Only an operator's own order may call this.
    """
    with reach(rig, Nominal()) as reached:
        for label, error in reached.errors.items():
            if label != "scope":
                raise RigError(f"Cannot use the {label}. {error}")
        latching = {k: one for k, one in reached.found.items() if isinstance(one, Latching)}
        for source in latching.values():
            source.clear_trip()
        return list(latching)


@contextmanager
def reach(rig: Rig, nominal: Nominal) -> Iterator[Reached]:
    """Connect to as many of a rig's instruments as answer."""
    scheme, colon, _ = rig.partition(":") if isinstance(rig, str) else ("", "", "")
    if colon and (plugins := entry_points(group="labfit.benches", name=scheme)):
        settings, instruments = plugins[scheme].load()(rig, nominal)
        generators = {f"generator {name}": unit for name, unit in instruments.generators.items()}
        others = {role: getattr(instruments, role) for role in ("laser", "bias", "scope")}
        with ExitStack() as stack:
            every = (generators | others).items()
            found = {label: stack.enter_context(closing(one)) for label, one in every if one}
            yield Reached(str(rig), None, settings, found, {})
        return
    if isinstance(rig, RigSettings):
        name, path, settings = rig.name, None, rig
    elif (path := Path(rig)).is_file():
        name, settings = str(rig), RigSettings.read(path)
    else:
        raise LabFitError(
            f"There is no rig file {rig}. Name a simulated rig such as sim:bench, "
            f"or {Remedy.NEW_RIG}."
        )
    with opened(settings, path) as (found, errors):
        yield Reached(name, path, settings, found, errors)


def turn_off(found: Mapping[str, Any]) -> list[str]:
    """Turn off the sources among these instruments, and return what went wrong."""
    sources = {label: source for label, source in found.items() if label != "scope"}
    try:
        Switchboard(sources).off(sources)
    except RigError as error:
        return [str(error)]
    return []
