"""Running a sweep's points on Dask workers, which need no disk in common."""

import logging
import signal
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numba

from labfit.data.dataset import Dataset
from labfit.data.settings import DataSettings
from labfit.errors import LabFitError
from labfit.events import Control, Notice
from labfit.files import new_file
from labfit.rig.safety import stop_on_signals
from labfit.sweeps.results import Point


def on_cluster(
    points: list[Point],
    datasets: Mapping[DataSettings, Dataset],
    scheduler: str | None,
    workers: int | None,
    control: Control,
) -> Iterator[tuple[Point, str]]:
    """Each point as it ends, with the reason if it failed."""
    try:
        import distributed
    except ImportError:
        raise LabFitError('Sweeps need Dask. Install it: pip install "dask[distributed]"') from None
    with stop_on_signals(control.stop), ExitStack() as stack:
        place = scheduler or stack.enter_context(_local(workers, len(points)))
        try:
            client = stack.enter_context(distributed.Client(place, timeout=20))
        except ValueError:
            raise LabFitError(f"{scheduler} is no address. Write it as HOST:PORT.") from None
        except OSError as error:
            raise LabFitError(f"Cannot join the scheduler at {scheduler}: {error}") from None
        if not scheduler:
            client.run(_ignore_ctrl_c)
        if not client.nthreads():
            control.emit(Notice("The cluster has no workers yet. Waiting for one."))
        # As a task, unlike scattered data, a data set outlives the workers that hold it.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            held = {key: client.submit(_hold, data, pure=False) for key, data in datasets.items()}
        pending = {
            client.submit(_train, point, held[point.recipe.data], pure=False): point
            for point in points
        }
        while pending:
            control.check()
            try:
                ended = distributed.wait(list(pending), 0.5, return_when="FIRST_COMPLETED").done
            except TimeoutError:
                continue
            except CancelledError:
                lost = "The scheduler was lost. Start the sweep again to go on."
                yield from ((point, lost) for point in pending.values())
                return
            for future in ended:
                point = pending.pop(future)
                try:
                    image, failure = future.result()
                    if image:
                        with new_file(point.path) as draft:
                            draft.write_bytes(image)
                except Exception as error:  # whatever a worker raised must not end the others
                    failure = str(error) or repr(error)
                future.release()
                yield point, failure


def _local(workers: int | None, points: int) -> Any:
    from dask import config
    from dask.system import CPU_COUNT
    from distributed import LocalCluster

    # By default Dask has glibc hand back all freed memory, which every step then faults in anew.
    with config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}):
        return LocalCluster(
            n_workers=min(workers or CPU_COUNT, points),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        )


def _ignore_ctrl_c() -> None:
    """It reaches local workers too, and each would print a traceback. The sweep ends them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _hold(dataset: Dataset) -> Dataset:
    return dataset


def _train(point: Point, dataset: Dataset) -> tuple[bytes, str]:
    """The run file, or else the reason."""
    numba.set_num_threads(1)  # the other cores have points of their own
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.h5"
        try:
            point.train(point.rig, path, dataset, None)
        except LabFitError as error:  # raised, it would make the worker print a traceback
            return b"", str(error)
        return path.read_bytes(), ""
