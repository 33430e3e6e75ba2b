"""Calibration on simulated units: what it identifies, the accuracy that it gives, and drift."""

import json
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import labfit
from benchmarks._shared import FIRST_UNIT, summary
from benchmarks._spsa import spsa
from labfit.data.load import load
from labfit.events import Control, Notice
from labfit.rig.connect import connect
from labfit.shots.sampling import wrapped
from labfit.training.events import Checkpoint
from labfit.training.plants.plant import open_plant
from labfit.training.scores.scoring import assess, infer
from labfit.training.trainer import group_of
from labfit_calibration.calibrating import calibrate
from labfit_sim.serve import Server

# The other methods' best settings on the validation split of unit 0.
SCRATCH = {"in_loop.pretrain": False, "in_loop.rate": 0.03}
SPSA = {"network.input_scale": 1.5, "training.weight_decay": 0, "training.loop_rate": 1}
EVERY_SHOT = {"in_loop.keep_every": 0, "in_loop.frugal": False}
DRIFT_SHOTS, DRIFT_CHECKS = 10_000, 10
PARTS = (
    "identification",
    "full",
    "calibration_alone",
    "uncalibrated",
    "scratch",
    "other_unit",
    "served",
    "drift",
    "drift_untracked",
    "spsa",
)


class Study:
    """Each part is a method that measures one unit. Trained runs are kept in `folder`."""

    def __init__(self, data, folder):
        self.recipe = labfit.Recipe.find("fashion-rig").with_data(data)
        self.recipe, self.folder = self.recipe.changed(EVERY_SHOT), folder

    @cached_property
    def dataset(self):
        return load(self.recipe.data)

    def run(self, rig):
        """The default flow's run file. Its weights before fine-tuning are saved beside it."""
        path = self.folder / f"{rig.replace(':', '-')}.h5"

        def keep_pretrained(event):
            if isinstance(event, Checkpoint) and event.state["step"] == self.recipe.training.steps:
                np.savez(path.with_suffix(".npz"), **group_of(event.arrays, "best"))

        if not path.exists():
            labfit.train(self.recipe, rig, out=path, control=Control([keep_pretrained]))
        return path

    @contextmanager
    def network_on(self, rig, weights=None, changes=None, control=None):
        with open_plant(self.recipe.changed(changes or {}), rig, control or Control()) as plant:
            plant = plant.started()
            yield plant, plant.build(self.dataset.schema, weights)

    def accuracy(self, plant, network):
        return assess(plant, network, self.dataset.schema, self.dataset.test).score

    def identification(self, rig):
        with connect(rig, self.recipe.nominal(), Control()) as bench:
            began = time.process_time()
            calibration = calibrate(bench)
            seconds, found = time.process_time() - began, calibration.transfer
            hidden = bench.instruments.scope.bench
            truth, phase = hidden.truth, found.phase_at(bench.bias) - hidden.phase
        delays = np.subtract(found.loop.delays, truth.delays)
        return {
            "shots": hidden.shots,
            "v_pi_percent": 100 * abs(found.v_pi / truth.v_pi - 1),
            "phase_rad": abs(wrapped(phase)),
            "response_time_percent": 100 * abs(found.loop.response_time / truth.response_time - 1),
            "delay_nodes": np.abs(delays).max() / self.recipe.network.node_time,
            "residual_over_true_noise": calibration.residual / truth.noise,
            "residual_over_measured_noise": calibration.residual / calibration.floor,
            "cpu_seconds": seconds,  # of the fits and the simulated bench together
            "cpu_over_shot_time": seconds / (hidden.shots / 3),
        }

    def full(self, rig):
        result = labfit.resume(self.run(rig))  # reads a finished run's result
        shots = {key: getattr(result, key) for key in ("calibration_shots", "training_shots")}
        return {"accuracy": result.score, **shots}

    def calibration_alone(self, rig):
        with self.network_on(rig, dict(np.load(self.run(rig).with_suffix(".npz")))) as pair:
            return {"accuracy": self.accuracy(*pair)}

    def uncalibrated(self, rig):
        run = self.run("model")
        with self.network_on(rig, labfit.Trained(run).weights, {"in_loop.calibrate": False}) as on:
            return {"accuracy": self.accuracy(*on), "on_model": labfit.resume(run).score}

    def scratch(self, rig):
        return {"accuracy": labfit.train(self.recipe, rig, out=False, changes=SCRATCH).score}

    def spsa(self, rig):
        with self.network_on(rig, changes=SPSA) as (plant, network):
            spsa(network, self.dataset, plant, 10 * self.recipe.in_loop.shots)
            return {"accuracy": self.accuracy(plant, network)}

    def other_unit(self, rig):
        preset, _, unit = rig.rpartition(":")
        return self._beside_full(rig, labfit.evaluate(self.run(rig), f"{preset}:{int(unit) + 1}"))

    def served(self, rig):
        with Server(rig, self.recipe.nominal()) as server:
            return self._beside_full(rig, labfit.train(self.recipe, server.rig, out=False))

    def _beside_full(self, rig, result):
        change = 100 * (result.score - self.full(rig)["accuracy"])
        return {"accuracy": result.score, "change_points": change}

    def drift(self, rig, tracking=True):
        """Drift goes by shots, so the shots between two tests carry only two examples each."""
        weights, notices, scores = labfit.Trained(self.run(rig)).weights, [], []
        control = Control([lambda event: isinstance(event, Notice) and notices.append(event.text)])
        with self.network_on(rig, weights, {"in_loop.track_drift": tracking}, control) as pair:
            plant, network = pair
            for check in range(DRIFT_CHECKS + 1):
                while plant.rig.shots["evaluation"] < check * DRIFT_SHOTS // DRIFT_CHECKS:
                    infer(plant, network, self.dataset.validation.inputs[:2], 1)
                scores.append(self.accuracy(plant, network))
            extra = plant.rig.shots["calibration"]
        return {
            "start": scores[0],
            "end": scores[-1],
            "mean": np.mean(scores[1:]),
            "largest_change_points": 100 * max(abs(score - scores[0]) for score in scores),
            "false_alarms": sum("Reconnecting" in text for text in notices),
            "recalibrations": sum("recalibrating" in text for text in notices),
            "periods_stepped_back": sum("stepped back" in text for text in notices),
            "extra_shots": extra,
        }

    def drift_untracked(self, rig):
        return self.drift(rig, tracking=False)


def main(
    part: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(PARTS)}.")] = None,
    preset: Annotated[list[str] | None, typer.Option(help="bench or harsh.")] = None,
    units: int = 10,
    data: Annotated[Path | None, typer.Option(help="The Fashion-MNIST folder.")] = None,
    folder: Annotated[
        Path | None, typer.Option(help="Keeps runs and results, so that a later call goes on.")
    ] = None,
):
    if unknown := set(part or ()) - set(PARTS):
        raise typer.BadParameter(f"there is no part {unknown.pop()}")
    figures = {"simulated": True}
    with tempfile.TemporaryDirectory() as scratch:
        study = Study(data, folder or Path(scratch))
        study.folder.mkdir(parents=True, exist_ok=True)
        for name in part or PARTS:
            for kind in preset or ["bench", "harsh"][name.startswith("drift") :]:
                results = []
                for unit in range(FIRST_UNIT, FIRST_UNIT + units):
                    saved = study.folder / f"{name}-{kind}-{unit}.json"
                    if not saved.exists():
                        saved.write_text(json.dumps(getattr(study, name)(f"sim:{kind}:{unit}")))
                    results.append(json.loads(saved.read_text()))
                    print(name, kind, unit, results[-1], file=sys.stderr, flush=True)
                figures.setdefault(name, {})[kind] = summary(results)
    return figures
