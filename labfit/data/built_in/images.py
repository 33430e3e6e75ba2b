"""The built-in pictures: digits, MNIST and Fashion-MNIST."""

import gzip
import math
import zlib
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.settings import DataSettings
from labfit.data.source import Array, Parts, RawData, checksum, one_hot, points, split_at_random
from labfit.errors import LabFitError, Remedy
from labfit.folders import folder

DIGITS = tuple("0123456789")
GARMENTS = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
# The address of each set, and the published MD5 sums of its gzipped FILES.
DOWNLOADS = {
    "mnist": (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": (
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}


def digits(settings: DataSettings, known: Schema | None) -> RawData:
    # Importing scikit-learn takes a second; reading its file takes milliseconds.
    package = find_spec("sklearn")
    assert package is not None and package.origin
    file = Path(package.origin).parent / "datasets" / "data" / "digits.csv.gz"
    rows = np.loadtxt(file, delimiter=",", dtype=np.uint8)
    labels = rows[:, -1]
    parts = split_at_random(settings, labels, test=0.25, validation=0.1)
    return _pictures(rows[:, :-1].reshape(-1, 8, 8), labels, DIGITS, 16, parts)


def mnist(settings: DataSettings, known: Schema | None) -> RawData:
    """MNIST or Fashion-MNIST."""
    if settings.path:
        place = settings.existing_path()
        place = place if place.is_dir() else place.parent
    else:
        place = _download(settings.kind)
    train, train_labels, test, test_labels = (_read_idx(place, name) for name in FILES)
    labels = np.concatenate([train_labels, test_labels])
    sizes_agree = (len(train), len(test)) == (len(train_labels), len(test_labels))
    if not sizes_agree or train.shape[1:] != test.shape[1:] or labels.max() > 9:
        raise LabFitError(f"The IDX files in {place} are not one set of ten classes.")
    validation = 5000 if len(train) >= 50_000 else 0.1
    parts = split_at_random(settings, labels, np.arange(len(train), len(labels)), validation)
    names = DIGITS if settings.kind == "mnist" else GARMENTS
    images = np.concatenate([train, test])
    digest = checksum([images.sum((1, 2), np.uint32), labels])  # a tenth of the time of every pixel
    return _pictures(images, labels, names, 255, parts, digest)


def _pictures(
    images: Array, labels: Array, names: tuple[str, ...], white: int, parts: Parts, digest: str = ""
) -> RawData:
    _, rows, columns = images.shape
    schema = Schema(
        task="classification",
        inputs=rows * columns,
        outputs=len(names),
        output_names=names,
        input_points=(points(rows), points(columns)),
        image=(rows, columns),
        input_scale=(white,),
        checksum=digest,
    )
    inputs = images.reshape(len(images), -1)
    return RawData(schema, inputs, one_hot(labels, len(names)), lambda: parts, "centre")


def _read_idx(place: Path, name: str) -> Array:
    # Archivers on Windows unpack these files under a name with a dot.
    spellings = (name, f"{name}.gz", name.replace("-idx", ".idx"))
    path = next((place / s for s in spellings if (place / s).is_file()), None)
    if path is None:
        raise LabFitError(f"{place} has no {name}.gz. Name the folder of the four IDX files.")
    axes = 3 if "images" in name else 1
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            magic, *shape = np.frombuffer(file.read(4 + 4 * axes), ">u4").tolist()
            if magic != 0x800 + axes or not 0 < math.prod(shape) < 1e9:
                raise ValueError("wrong header")
            return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise LabFitError(f"{path} is not a whole IDX file ({error}). Copy it again.") from None


def _download(kind: str) -> Path:
    import pooch

    url, sums = DOWNLOADS[kind]
    place = folder(kind, cache=True)
    for name, md5 in zip(FILES, sums, strict=True):
        try:
            pooch.retrieve(f"{url}{name}.gz", f"md5:{md5}", f"{name}.gz", place)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if "hash" in str(error) else "there is no connection"
            raise LabFitError(
                f"Cannot download {url}{name}.gz: {cause}. "
                f"Try again, or name a folder of the four IDX files {Remedy.DATA}."
            ) from error
    return place
