"""A trained detector and its pilots. Nothing here needs torch."""

import functools
import io
from dataclasses import asdict, dataclass, field
from typing import BinaryIO

import numpy as np

from cuss.device import Array, Backend, checks, parts_of, real_dtype, to_backend
from cuss.device.threads import stop_if_cancelled
from cuss.io import archive, replacing
from cuss.io.atomic import PathLike
from cuss.io.guards import Refusal
from cuss.learn.decoders import DECODERS
from cuss.learn.recipe import Recipe
from cuss.learn.units import Units
from cuss.matrices.operator import prepare
from cuss.matrices.prepared import Prepared
from cuss.priors.mixture import sigmoid
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result

_CACHED_NUMBERS = 1 << 18
_LARGEST_INPUT = 1e12


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` and `load` return."""

    matrix: Array = field(repr=False)
    """`(m, n)`: the pilots. A CuPy array if the model has just been trained on a GPU."""
    threshold: float
    """A device is detected if its activity is above this."""
    error_rate: float
    """On the signals that were held out of training."""
    steps: int
    """How many were taken."""
    decoder: str
    recipe: Recipe = field(repr=False)
    units: Units = field(repr=False)
    weights: dict[str, Array] = field(repr=False)

    @functools.cached_property
    def prepared(self) -> Prepared:
        """The pilots, as `cuss.prepare` gives them."""
        return prepare(self.matrix)

    @property
    def noise_var(self) -> float:
        return self.units.noise_var

    @property
    def signal_var(self) -> float:
        """The mean power of an active entry in training."""
        return self.units.signal_var

    def activity(self, y: Array, device: str | None = None, *, progress: Progress | None = None) -> Array:
        """`(..., n)`: the probability that each device is active, for `y` of shape `(..., m)`."""
        return self._run(y, device, progress, decide=False)

    def detect(self, y: Array, device: str | None = None, *, progress: Progress | None = None) -> Array:
        """`(..., n)` booleans: `activity(y) > threshold`."""
        return self._run(y, device, progress, decide=True)

    def save(self, path: PathLike) -> None:
        """Write an `.npz` file. If that fails, an existing file stays as it was."""
        with replacing(path) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        """The content of the file that `save` writes."""
        header = {name: getattr(self, name) for name in ("threshold", "error_rate", "steps", "decoder")}
        header |= {"recipe": asdict(self.recipe), "units": asdict(self.units)}
        file = io.BytesIO()
        archive.write(file, "model", header, {"matrix": self.matrix, **self.weights})
        return file.getvalue()

    def _run(self, y: Array, device: str | None, progress: Progress | None, decide: bool) -> Array:
        problem = Problem.check(self.prepared, y, device, "the model's matrix")
        if problem.dtype.kind != self.matrix.dtype.kind:
            raise ValueError("y is complex; this model was trained on real signals, so it must be real")
        xp, (m, n), real = problem.xp, self.matrix.shape, real_dtype(problem.dtype)
        decoder, (A, weights) = (
            DECODERS[self.decoder],
            problem.once("network", lambda: self._on(xp, problem.dtype)),
        )
        footprint = decoder.footprint(self.recipe, m, n)

        def solve(y: Array, _: slice) -> Result:
            out = xp.empty((len(y), n), np.bool_ if decide else real)
            # On a CPU the layers of a slab stay in the cache.
            rows = max(64, _CACHED_NUMBERS // footprint if xp is np else len(y))
            for start in range(0, len(y), rows):
                stop_if_cancelled()
                scaled = y[start : start + rows].view(real) / self.units.scale
                scaled = xp.clip(scaled, -_LARGEST_INPUT, _LARGEST_INPUT, out=scaled).view(y.dtype)
                activity = sigmoid(decoder.logits(self.recipe, weights, scaled, A, self.units.noise))
                out[start : start + rows] = activity > self.threshold if decide else activity
            return Result(out, xp.zeros(len(y), np.int8), xp.zeros(len(y), np.int32))

        return problem.run(solve, real.itemsize * (footprint + n), progress).x

    def _on(self, xp: Backend, dtype: np.dtype) -> tuple[Array, dict[str, Array]]:
        """The matrix in the decoder's units, and the weights."""
        weights = {name: to_backend(w, xp, real_dtype(dtype)) for name, w in self.weights.items()}
        return to_backend(self.matrix, xp, dtype) * self.units.matrix_factor, weights


def load(path: PathLike) -> Model:
    """Read a model that `Model.save` or `cuss train` wrote. Nothing is ever unpickled."""
    with archive.open_file(path) as file:
        return _read(file, path)


def from_bytes(data: bytes) -> Model:
    """The inverse of `Model.to_bytes`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise ValueError(f"data is a {type(data).__name__}; it must be the bytes from Model.to_bytes")
    return _read(io.BytesIO(data), "data")


def _read(file: BinaryIO, name: object) -> Model:
    with archive.reading(file, "model", name) as (header, arrays):
        decoder = header["decoder"]
        if decoder not in DECODERS:
            raise Refusal(f"has the decoder {str(decoder)[:20]!r}, which this cuss lacks; upgrade cuss")
        matrix, recipe = checks.matrix("matrix", arrays["matrix"]), Recipe(**header["recipe"])
        m, n = matrix.shape
        shapes = DECODERS[decoder].shapes(recipe, m, n, parts_of(checks.float_type(matrix.dtype)))
        return Model(
            matrix,
            checks.real("threshold", header["threshold"], 0, 1),
            checks.real("error_rate", header["error_rate"], 0, 1),
            checks.integer("steps", header["steps"]),
            decoder,
            recipe,
            _units(header["units"], matrix),
            {key: archive.check_array(key, arrays.get(key), shape) for key, shape in shapes.items()},
        )


def _units(fields: dict[str, float], matrix: np.ndarray) -> Units:
    units = Units(**{name: checks.real(name, value) for name, value in fields.items()})
    if max(float(abs(matrix).max()) * units.matrix_factor, units.noise**0.5) > _LARGEST_INPUT:
        raise Refusal("is damaged: its pilots or its noise are out of all proportion to its measurements")
    return units
