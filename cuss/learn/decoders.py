"""The decoders that `train` can name. Each is a torch module, for training, and its twin, for detecting.

Both map measurements `y = A x + noise` of shape `(signals, m)` to the log-odds of activity `(signals, n)`.
They are given `y`, `A` and the noise variance in units in which an active entry of `x` has power 1.
"""

from collections.abc import Callable
from typing import NamedTuple

from cuss.device import Array
from cuss.learn import mlp, unrolled
from cuss.learn.recipe import Recipe


class Decoder(NamedTuple):
    recipes: dict[str, Recipe]
    """The "default" one, and the "paper"'s if there is one."""
    shapes: Callable[[Recipe, int, int, int], dict[str, tuple[int, ...]]]
    """The shapes of the real weights by name, for `m`, `n` and the real parts in a measurement."""
    footprint: Callable[[Recipe, int, int], int]
    """How many real numbers are held for one signal, for `m` and `n`."""
    logits: Callable[[Recipe, dict[str, Array], Array, Array, float], Array]
    """The twin, on NumPy or CuPy: from the weights, `y`, `A` and the noise variance."""
    module: str
    """Where the torch module is. It is `Network(job, rng)`, with `forward(y, A, noise_var)`, `export()` for
    the twin's weights, and in `layers` those of its `weights` that may take orthogonalised steps."""


DECODERS = {
    "mlp": Decoder(mlp.RECIPES, mlp.shapes, mlp.footprint, mlp.logits, "cuss.learn.mlp_torch"),
    "unrolled": Decoder(
        unrolled.RECIPES, unrolled.shapes, unrolled.footprint, unrolled.logits, "cuss.learn.unrolled_torch"
    ),
}


def check_decoder(name: object) -> Decoder:
    if not isinstance(name, str) or name not in DECODERS:
        raise ValueError(f"decoder is {name!r}; it must be one of {', '.join(DECODERS)}")
    return DECODERS[name]
