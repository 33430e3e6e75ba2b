"""A recipe: the data, the network, and how to train it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from labfit.data.settings import DataSettings
from labfit.errors import LabFitError
from labfit.network.settings import NetworkSettings
from labfit.rig.settings import Nominal
from labfit.settings import Settings

BUILT_IN = Path(__file__).with_name("recipes")
MAX_BATCH = 65_536


class Distortion(Settings):
    """Random changes of training images. The first four are drawn evenly within ± their value."""

    rotation: float = Field(0, ge=0, le=180)
    """In degrees."""
    scale: float = Field(0, ge=0, lt=1)
    """As a fraction of the size."""
    shear: float = Field(0, ge=0, le=1)
    """As a slope."""
    shift: float = Field(0, ge=0)
    """In pixels."""
    nudge: float = Field(0, ge=0, le=1)
    """Share of the images that move by one whole pixel. Unlike `shift`, this does not blur."""
    patch: float = Field(0, ge=0, le=1)
    """Share of the images that get a rectangle of another, and that much of its target (CutMix)."""


class Training(Settings):
    """On `model`, this is the whole training. On a rig, it is the pre-training on its twin."""

    tune: bool = False
    """For your own data: first choose `steps`, `weight_decay`, `input_noise`, `blend`, `warp`,
    `network.max_weight` and a signal's `input_basis` by cross-validation. Nothing is tuned if you
    change one of them, `optimiser`, `network.layers` or `in_loop.pretrain`."""
    steps: int = Field(2000, ge=1, le=100_000_000)
    """Batches to train on."""
    batch: int = Field(64, ge=1, le=MAX_BATCH)
    """The most examples in a batch."""
    optimiser: Literal["adam", "soap", "descent", "ridge"] = "adam"
    """`soap` needs far fewer steps than `adam` on a small recurrent network. `descent` is plain
    functional gradient descent. `ridge` is the reservoir mode: it fits only the last layer."""
    starts: int = Field(1, ge=1, le=100)
    """Train briefly from this many random weights, and go on from the best."""
    rate: float = Field(0.005, gt=0)
    """Learning rate at the top of the schedule."""
    loop_rate: float = Field(1, ge=0)
    """Learning rate of b and M_d, as a multiple of the others'."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """`cosine` rises for the first 3% of the steps, then falls to zero."""
    weight_decay: float = Field(0, ge=0)
    """Each step shrinks the weights by this times the learning rate."""
    ridge: float = Field(1e-6, gt=0)
    """The reservoir mode's penalty on the squared weights, for each example."""
    tune_reservoir: bool = True
    """The reservoir mode first searches for its input scale, b, gains, clock and penalty."""
    dropout: float = Field(0, ge=0, lt=1)
    """Share of the hidden values that a host layer ignores in each step."""
    input_dropout: float = Field(0, ge=0, lt=1)
    """The same for the inputs."""
    input_noise: float = Field(0, ge=0)
    """Rms noise added to the scaled inputs in each step."""
    blend: float = Field(0, ge=0, le=1)
    """Share of the examples that are replaced by random sums of several, targets included. It
    draws a regression or a forecast towards a linear one."""
    warp: float = Field(0, ge=0, le=0.2)
    """Each signal's time is bent at random, by about this share of its length."""
    label_smoothing: float = Field(0, ge=0, lt=1)
    """Share of each class's target that is spread over all classes."""
    max_gradient: float | None = Field(None, gt=0)
    """A gradient with a larger norm is shortened to this."""
    distortion: Distortion = Distortion()
    validations: int = Field(10, ge=1)
    """How often the validation split is scored, and a checkpoint written."""


class InLoop(Settings):
    """What happens on a rig: calibrate, pre-train on the twin, then train in the loop."""

    calibrate: bool = True
    """Without a calibration the rig is taken to have its nominal values."""
    track_drift: bool = True
    """Correct phase and power from each shot's probe frames, and recalibrate if need be."""
    pretrain: bool = True
    """Turn this off to train from scratch in the loop."""
    phase_noise: float | None = Field(None, ge=0, le=1)
    """Pre-train with phase errors of this rms, in radians, to tolerate the drift between shots.
    Left out, it is 0 for a classifier that is not recurrent, and else 0.02."""
    shots: int = Field(100, ge=0, le=10_000_000)
    """Batches to train on in the loop. Each is one shot if it fits the instruments."""
    frugal: bool = False
    """Train in the loop only if the rig validates worse than its twin. Where the host closes the
    loop, `shots` then counts shots. Giving `shots` with `--set` turns this off."""
    gain: float | None = Field(None, gt=0, le=20)
    """The gain that a laser controller gives fixed fibres. Left out, LabFit chooses it."""
    replays: int = Field(0, ge=0, le=10_000)
    """If not 0, each shot gives this many steps on the twin, corrected by what the last few shots
    measured, in place of one step."""
    refit: bool = True
    """Refit the twin on those shots. If it then fits clearly better, train on it again."""
    batch: int = Field(256, ge=1, le=MAX_BATCH)
    """The most examples in a batch."""
    rate: float | None = Field(None, gt=0)
    """Learning rate. Left out, it is `training.rate`, or a twentieth of it after pre-training."""
    validations: int = Field(2, ge=1)
    """How often the validation split is scored on the rig, besides at the start."""
    keep_every: int = Field(1, ge=0)
    """Keep the raw trace of one in this many shots; 0 keeps none."""


class Recipe(Settings):
    format: Literal[1] = 1
    """Version of the recipe format."""
    description: str = ""
    """Shown in the app and in reports."""
    rig: str = Field("model", pattern=r"^(model|sim:.+)$")
    """The default rig: `model` or `sim:...`. Real hardware is only ever named for one run."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds the initial weights, the order of the examples, dropout and the model's noise."""
    data: DataSettings
    network: NetworkSettings = NetworkSettings()
    training: Training = Training()
    in_loop: InLoop = InLoop()

    @classmethod
    def find(cls, recipe: str | Path) -> Self:
        """A built-in recipe or a file. A file's data path counts from the file's own folder."""
        if str(recipe) in built_in():
            return cls.read(BUILT_IN / f"{recipe}.toml")
        path = Path(recipe).expanduser()
        if not path.exists():
            raise LabFitError(
                f"There is no recipe {str(recipe)!r}. Name a recipe file, or one of "
                f"{', '.join(built_in())}."
            )
        found = cls.read(path)
        return found.with_data(found.data.path and path.parent / found.data.path.expanduser())

    @classmethod
    def resolve(
        cls,
        recipe: str | Path | Self,
        changes: Mapping[str, object] | None = None,
        data: str | Path | None = None,
    ) -> Self:
        """A recipe as the commands take it: with `--set` and `--data` applied."""
        found = cls.find(recipe) if isinstance(recipe, str | Path) else recipe
        given = dict(changes or {})
        free = [key for key in found.network.adapt if f"network.{key}" not in given]
        meant = {"network.adapt": free} | (
            {"in_loop.frugal": False} if "in_loop.shots" in given else {}
        )
        found = found.changed(meant | given)
        return found.with_data(data or found.data.path)

    def with_data(self, path: str | Path | None) -> Self:
        """The path is kept in full, so that a run finds its data from any folder."""
        if not path:
            return self
        return self.changed({"data.path": str(Path(path).expanduser().resolve())})

    def nominal(self) -> Nominal:
        """The loop that a simulated bench is built to be."""
        network = self.network
        return Nominal(
            sample_rate=network.cells_per_node / network.node_time,
            response_time=network.response_time,
            delays=network.loop_model().delays,
            node_time=network.node_time,
        )


def built_in() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))
