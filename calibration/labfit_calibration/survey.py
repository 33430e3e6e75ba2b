"""A rig's values from volts alone: first guesses from a shot for each channel, then one fit."""

import math
from dataclasses import replace

import numpy as np

from labfit.model.blocks import Fibre
from labfit.model.parameters import changed
from labfit.shots.locating import MATCH, Response
from labfit.shots.player import Player
from labfit.shots.probes import Mismatch
from labfit.shots.sampling import wrapped
from labfit.shots.transfer import Arm, Transfer
from labfit_calibration import diagnosis
from labfit_calibration.experiment import Experiment, Take
from labfit_calibration.fitting.least_squares import Fit
from labfit_calibration.fitting.search import TRIAL_STEPS, grow, prune
from labfit_calibration.twin import guesses
from labfit_calibration.twin.moves import Moves
from labfit_calibration.twin.takes import NOTHING, Estimate, Takes
from labfit_calibration.validation import noise_at_rest

J_SWING, WIDEST = 0.65, 3  # half-wave voltages: in most shots, and at most
USUAL_WEIGHT = 1.0
LARGEST_WEIGHT = 5  # an arm's curve is explored no further than to where a line would give this
# A block must cut the misfit by so much: before the arms' curves are known, and after.
COARSE_GAIN, FINE_GAIN = 0.08, 0.025
NEAR_NOISE, FINEST = 1.03, 0.002  # times the noise, and in x: no block is sought below these
COARSER = {False: 0.08, True: 0.7}  # what a coarser grid may add to the misfit
STATIC = r"arms\.\d+\.(curve|null)"  # what no filter has a bearing on


class Survey:
    """The values found so far, and the takes that they rest on.

    Making one fires a shot for each channel, and raises RigError if the rig is dark or miswired,
    or a channel acts too strongly for its limits to be trusted.
    """

    best: Fit[Estimate]

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.rig = experiment, experiment.bench.settings
        self._fired: list[Take] = []
        self._find_neuron()
        self._find_fibres()
        self._find_channels()
        diagnosis.check_twin(self.rig, self.best)

    @property
    def transfer(self) -> Transfer:
        """As the last take left the rig."""
        estimate, arms = self.best.model, []
        for name, arm in zip(self.rig.arms, estimate.transfer.arms, strict=True):
            played = self.rig.channels[name].rest + self.takes.swings[name]
            arms.append(replace(arm, low=float(played.min()), high=float(played.max())))
        phase, largest = wrapped(estimate.phases[-1]), np.abs(self.takes.swings["J"]).max()
        return replace(
            estimate.transfer,
            arms=tuple(arms),
            phase=phase,
            held=phase,
            power=estimate.powers[-1],
            latency=float(np.mean(estimate.latencies)),
            known=max(float(largest) * math.pi / estimate.transfer.v_pi, 2 * math.pi),
        )

    def refine(self) -> None:
        """Every channel over its whole range, and the blocks that all takes then call for."""
        transfer = self.best.model.transfer
        for name, arm in zip(self.rig.arms, transfer.arms, strict=True):
            self._take(f"{name} over its range", {name: LARGEST_WEIGHT / abs(arm.slope)})
        if len(transfer.arms) > 1 and not self._is_plain():
            usual = (USUAL_WEIGHT / abs(arm.slope) for arm in transfer.arms)
            self._take("All arms", dict(zip(self.rig.arms, usual, strict=True)))
        gentle = {"b": abs(transfer.b_v_pi) / 3} if transfer.b_v_pi else {}
        for _ in range(2 - len(self.rig.arms)):  # with few channels there are few takes
            self._take("J again", gentle)
        self.best = self._fit(self.best.model, 12)
        self._listen()
        enough = max(NEAR_NOISE * float(self.silence.std()), FINEST * abs(transfer.gain))
        self._take("J over its range", gentle, WIDEST * transfer.v_pi)
        moves = Moves(self.takes, self.rig.loop.response_time)
        # Unless saturation is tried first, a fit would spoil the filters to make up for it.
        plain, saturated = (
            self._fit(s, 12) for s in (self.best.model, moves.saturation(self.best))
        )
        self.best = saturated if saturated.judged < (1 - FINE_GAIN) * plain.judged else plain
        self.best = grow(self.best, moves.usual(), self._fit, enough, FINE_GAIN)
        self.best = prune(self.best, moves.exchanges(), self._fit_patiently, FINE_GAIN / 2)
        # Only a take or two shows these, so they gain little in all, and yet matter to a network.
        if not self._is_plain():
            self.best = grow(self.best, moves.distant(), self._fit_patiently, 0, FINE_GAIN / 3)
        if self.best.judged > 1.15 * enough:
            every = moves.rare() | moves.usual()
            self.best = grow(self.best, every, self._fit, enough, 2 * FINE_GAIN)
        self.best = prune(self.best, moves.undoing(), self._fit, FINE_GAIN / 2)
        # A finer grid slows training, and costs a plain loop its fast passes and its wide range.
        self.best = prune(self.best, {"grid": moves.coarser}, self._fit, COARSER[self._is_plain()])
        self.best = self.takes.polish(self.best.model)
        diagnosis.check_twin(self.rig, self.best)

    def _is_plain(self) -> bool:
        return replace(self.best.model.transfer.loop, substeps=1, pedestals=()).is_paper

    def _listen(self) -> None:
        """Keep the noise at rest, in volts."""
        player = Player(self.experiment.bench, self.transfer, margin=0)
        self.silence = noise_at_rest(player) * player.transfer.gain * player.transfer.power
        self.experiment.count()

    def _fit(self, start: Estimate, steps: int) -> Fit[Estimate]:
        self.experiment.bench.control.check()
        return self.takes.fit(start, steps, STATIC if steps <= TRIAL_STEPS else NOTHING)

    def _fit_patiently(self, start: Estimate, steps: int) -> Fit[Estimate]:
        return self.takes.fit(start, max(steps, 8), STATIC if steps <= TRIAL_STEPS else NOTHING)

    def _add(self, take: Take) -> None:
        self._fired.append(take)
        rests = [self.rig.channels[name].rest for name in self.rig.arms]
        self.takes = Takes(self._fired, self.experiment.cell, rests, self.experiment.unknown)

    def _grow(self, start: Estimate) -> None:
        moves = Moves(self.takes, self.rig.loop.response_time)
        self.best = grow(self._fit(start, 12), moves.coarse(), self._fit, 0, COARSE_GAIN)
        # A high-pass can win by its trial's further steps alone, and sink to a few hertz. The
        # guards of the next shots would then outlast any memory.
        couplings = {name: moves.undoing()[name] for name in ("driver.high_pass", "coupling")}
        self.best = prune(self.best, couplings, self._fit, FINE_GAIN / 2)

    def _find_neuron(self) -> None:
        """J alone gives Vπ, the filters and the detector, with any feedback as noise."""
        take, pulse = self._alone("J")
        if pulse.coherence < diagnosis.CLEAR:
            self._compare_with_J(pulse)
        self._add(take)
        starts = [
            Estimate(Transfer(model, pulse.v_pi, 0.0, (), seen.gain, seen.offset)).joined(seen)
            for model, seen in guesses.detectors(self.experiment, take, pulse)
        ]
        gentle, steep = (self._fit(start, 6) for start in starts)
        self._grow((steep if steep.judged < (1 - COARSE_GAIN) * gentle.judged else gentle).model)

    def _find_fibres(self) -> None:
        if self.rig.loop.feedback != "fixed":
            return
        found, stated = (
            guesses.effect(self.experiment, self._fired[0], self.best.model, None),
            self.rig.loop.delays,
        )
        nearest = min(stated, key=lambda delay: abs(delay - (found.delay or 0)))
        choices = {stated, tuple(found.delay or d if d == nearest else d for d in stated)}
        # Strong feedback misleads the guesses from J alone, so the fit starts from several.
        transfer = self.best.model.transfer
        starts = [
            changed(self.best.model, {
                "transfer.v_pi": v_pi,
                "transfer.gain": transfer.gain * (1 + 0.2 * gain**2),
                "transfer.loop.fibres": tuple(Fibre(d, gain / len(delays)) for d in delays),
            })
            for delays in sorted(choices)
            for gain in (0.7, 1.6, -0.7, -1.6)
            for v_pi in (transfer.v_pi, self.rig.v_pi)
        ]  # fmt: skip
        best = min((self._fit(start, 8) for start in starts), key=lambda fit: fit.judged)
        diagnosis.check_fibres(self.best, best)
        self._grow(best.model)

    def _find_channels(self) -> None:
        """Each other channel in turn, driven gently: what it acts on, when, and how much."""
        effects, neuron, v_pi = {}, self.best.model.transfer, self.best.model.transfer.v_pi
        for name in (name for name in self.rig.channels if name != "J"):
            gentle = (
                v_pi / math.pi if name == "b" else 1.5 * self.rig.channels[name].volts_per_weight
            )
            for swing in (gentle, 4 * gentle):  # a weak channel is not a dead one
                before = self.best.model
                take, seen = self._take(f"J and {name}", {name: swing})
                alone = Estimate(neuron).joined(seen)
                effects[name] = guesses.effect(self.experiment, take, alone, name)
                if effects[name].evidence >= diagnosis.ALIVE:
                    break
                self._fired.pop()  # its generator may have missed it
                self.best = replace(self.best, model=before)
        try:
            diagnosis.check_channels(self.rig, effects)
        except diagnosis.CalibrationError:  # every other channel is judged against J
            self._compare_with_J(self._alone("J")[1])
            raise
        if not effects:
            return
        arms = [(effects[name], self.rig.channels[name]) for name in self.rig.arms]
        found: dict[str, object] = {
            "arms": tuple(
                Arm(
                    0.6 * each.sign / c.volts_per_weight,
                    float(c.rest),
                    c.min,
                    c.max,
                    skew=float(each.skew),
                )
                for each, c in arms
            ),
            "loop.delays": tuple(each.delay for each, _ in arms),
            "loop.pedestals": (0.0,) * len(arms),
        }
        if b := effects.get("b"):
            found |= {"b_v_pi": 1.3 * b.sign * v_pi, "b_skew": float(b.skew)}
        self._grow(replace(self.best.model, transfer=changed(neuron, found)))

    def _alone(self, channel: str) -> tuple[Take, guesses.Pulse]:
        experiment, swings = self.experiment, {channel: J_SWING * self.rig.v_pi}
        take = experiment.bench.retry(lambda: experiment.fire(f"{channel} alone", swings))
        return take, guesses.pulse(experiment, take, channel)

    def _compare_with_J(self, pulse: guesses.Pulse) -> None:
        others = {name: self._alone(name)[1] for name in self.rig.channels if name != "J"}
        diagnosis.check_neuron(others | {"J": pulse})

    def _take(self, label: str, swings: dict[str, float], roam: float = 0) -> tuple[Take, Response]:
        transfer = self.best.model.transfer
        # Fibres make the response depend on the phase, which has hardly moved since the last take.
        phase = self.best.model.phases[-1]
        # Steps show a channel's own filter, but a plain twin's grid cannot follow them.
        steps = not self._is_plain() and ("b" in swings or len(swings) > 1)

        def attempt() -> tuple[Take, Response]:
            take = self.experiment.fire(label, {"J": J_SWING * transfer.v_pi} | swings, roam, steps)
            model = replace(transfer.loop, phase=phase)
            seen = guesses.response(self.experiment, take, model, transfer.v_pi)
            if not seen.match >= MATCH:
                raise Mismatch("The record does not follow J. Check the laser and the trigger.")
            return take, replace(seen, phase=phase + seen.phase)

        take, seen = self.experiment.bench.retry(attempt)
        self._add(take)
        self.best = replace(self.best, model=self.best.model.joined(seen))
        return take, seen
