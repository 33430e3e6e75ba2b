"""From a rig's name or file to an open Bench, and back to outputs off."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from labfit.errors import LabFitError
from labfit.events import Control, Notice
from labfit.rig.bench import Bench
from labfit.rig.errors import RigError
from labfit.rig.plugins import opened
from labfit.rig.protocols import Instruments
from labfit.rig.safety import Switchboard, may_be_on, stop_on_signals
from labfit.rig.settings import Nominal, RigSettings

Rig = str | Path | RigSettings


@contextmanager
def connect(rig: Rig, nominal: Nominal, control: Control) -> Iterator[Bench]:
    """Open a rig with nothing turned on, and turn everything off on leaving.

    `nominal` is what a simulated bench is built for; a rig file states its own values.
    """
    with ExitStack() as stack:
        stack.enter_context(stop_on_signals(control.stop))
        settings, found, errors = stack.enter_context(reach(rig, nominal))
        try:
            if errors:
                raise RigError("\n".join(f"Cannot use the {k}. {e}" for k, e in errors.items()))
            bench = assemble(rig, settings, found, control)
        except RigError:
            with suppress(RigError):
                _turn_off(found)
            raise
        stack.callback(bench.close)
        with bench.guarded(bench.off):
            if left_on := bench.retry(bench.left_on):
                text = (
                    f"Left on before LabFit connected: {', '.join(left_on)}. "
                    "It goes off when this ends, or with `labfit rig off`."
                )
                control.emit(Notice(text, warning=True))
            yield bench


def switch_off(rig: Rig) -> list[str]:
    """Turn off every source that answers, and return their labels."""
    with reach(rig, Nominal()) as (_, found, errors):
        problems = [may_be_on(label, error) for label, error in errors.items() if label != "scope"]
        try:
            _turn_off(found)
        except RigError as error:
            problems.append(str(error))
    if problems:
        raise RigError("\n".join([*problems, "Everything else is off."]))
    return [label for label in found if label != "scope"]


@contextmanager
def reach(
    rig: Rig, nominal: Nominal
) -> Iterator[tuple[RigSettings, dict[str, Any], dict[str, RigError]]]:
    """A rig's settings, the instruments that answer and the errors of the rest, by label."""
    if door := _door(rig):
        settings, instruments = door.load()(rig, nominal)
        generators = {f"generator {name}": unit for name, unit in instruments.generators.items()}
        others = {role: getattr(instruments, role) for role in ("laser", "bias", "scope")}
        with ExitStack() as stack:
            found = {label: one for label, one in (generators | others).items() if one}
            for instrument in found.values():
                stack.callback(instrument.close)
            yield settings, found, {}
        return
    if not isinstance(rig, RigSettings) and not Path(rig).exists():
        raise LabFitError(
            f"There is no rig file {rig}. Name a simulated rig such as sim:bench, "
            "or write a file with `labfit rig new FILE`."
        )
    settings = rig if isinstance(rig, RigSettings) else RigSettings.read(Path(rig))
    with opened(settings) as (found, errors):
        yield settings, found, errors


def assemble(rig: Rig, settings: RigSettings, found: Mapping[str, Any], control: Control) -> Bench:
    generators = {name: found[f"generator {name}"] for name in settings.generators}
    instruments = Instruments(generators, found["scope"], found.get("bias"), found.get("laser"))
    if isinstance(rig, RigSettings):
        return Bench(settings.name, settings, instruments, control)
    return Bench(str(rig), settings, instruments, control, None if _door(rig) else Path(rig))


def _door(rig: Rig) -> Any:
    """The entry point that opens a name such as "sim:bench", if there is one."""
    if not isinstance(rig, str) or ":" not in rig:
        return None
    return next(iter(entry_points(group="labfit.benches", name=rig.partition(":")[0])), None)


def _turn_off(found: Mapping[str, Any]) -> None:
    sources = {label: source for label, source in found.items() if label != "scope"}
    Switchboard(sources).off(sources)
