"""The figures that a run, a calibration or a measurement offers, by name."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from labfit.charts import Chart
from labfit.errors import LabFitError
from labfit.files import File, check_new
from labfit.measurements.record import Measurement, is_measurement
from labfit.recording.run import Run
from labfit.report import plots
from labfit.report.figures import DPI, SUFFIXES, Figure
from labfit.report.measurements import measurement_charts
from labfit.training.trained import Trained
from labfit_calibration.calibration import Calibration
from labfit_calibration.plots import arm_plot, response_plots, shot_plots

Offer = dict[str, Callable[[], Sequence[Chart]]]  # the first is the default


def write_figure(
    source: File | Measurement,
    out: File,
    plot: str | None = None,
    *,
    width: str | float = "single",
    dpi: float = DPI,
    data: File | None = None,
) -> list[str]:
    """Write a figure of a run, a calibration or a measurement as PDF, SVG, PNG or CSV.

    `width` is "single", "double" or millimetres. The names that `plot` may have are returned,
    with the one that was written first. `data` says where a run's data have moved.
    """
    check_new(out, *SUFFIXES)
    offer, simulated, digital = _offer(source, data)
    if (name := (plot or next(iter(offer))).lower()) not in offer:
        raise LabFitError(f"There is no plot {plot!r} here. Use one of {', '.join(offer)}.")
    Figure(offer[name](), simulated, digital).write(out, width, dpi)
    return list(dict.fromkeys([name, *offer]))


def _offer(source: File | Measurement, data: File | None) -> tuple[Offer, bool, bool]:
    """With whether its figures are simulated, and whether their recurrence was digital."""
    if isinstance(source, Measurement) or is_measurement(source):
        made = source if isinstance(source, Measurement) else Measurement.load(source)
        charts = measurement_charts(made)
        offer: Offer = {"all": lambda: charts}
        offer |= {c.title.split()[0].lower(): partial(list, [c]) for c in charts if charts[1:]}
        return offer, made.simulated, made.digital_recurrence
    try:
        Run(source)
    except LabFitError as error:
        try:
            calibration = Calibration.load(Path(source).expanduser())
        except LabFitError:
            raise error from None
        return _of_calibration(calibration), calibration.simulated, False
    run = (trained := Trained(source)).run
    offer = {"training": lambda: [chart for stage in plots.curves(run) for chart in stage]}
    if test := run.test_outputs():
        offer["test"] = partial(plots.outcome, trained.schema, *test)
    if trained.recipe.network.has_loop:
        offer["signals"] = lambda: plots.frame(*plots.example(trained, data))
    if run.header.rig_file:
        offer["drift"] = lambda: plots.drift(run.readings())
    if used := trained.calibration():
        offer |= _of_calibration(used)
    return offer, run.header.simulated, run.header.digital_recurrence


def _of_calibration(calibration: Calibration) -> Offer:
    offer: Offer = {"blocks": partial(response_plots, calibration)}
    if calibration.fits:
        offer["fit"] = lambda: shot_plots(calibration)[-1]
    if calibration.transfer.arms:
        offer["arms"] = lambda: [arm_plot(calibration)]
    return offer
