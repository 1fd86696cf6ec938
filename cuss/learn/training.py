"""`train`, and `check`, which makes its refusals without the work."""

import inspect
from typing import Any

from numpy.typing import DTypeLike

from cuss.device import Array
from cuss.device.random import Seed
from cuss.io.atomic import PathLike
from cuss.learn.checkpoint import Checkpoint
from cuss.learn.job import Job, plan
from cuss.learn.model import Model
from cuss.learn.recipe import Recipe
from cuss.priors import Prior
from cuss.solvers.problem import Progress


def train(
    signals: Prior | Array,
    m: int,
    noise_var: float,
    decoder: str = "mlp",
    matrix: Array | None = None,
    seed: Seed = None,
    *,
    n: int | None = None,
    dtype: DTypeLike | None = None,
    signal_var: float | None = None,
    width: int | None = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    examples: int | None = None,
    patience: int | None = None,
    bfloat16: bool | None = None,
    paper: bool = False,
    checkpoint: PathLike | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Model:
    """Learn pilots `A` and a detector of the support of `x` from `y = A x + noise`, together.

    The loss is the cross-entropy of the activity. The weights with the lowest loss on held-out signals are
    kept, with the threshold that makes the fewest errors. An option left at None is the recipe's.

    Args:
        signals: A prior, example signals `(count, n)`, or records of activity: zeros and ones, for which
            Gaussian channels are drawn.
        m: The length of a pilot. Learned pilots have norm `√m`.
        noise_var: `E|noise|²` per measurement.
        decoder: "mlp" is the paper's network of two hidden layers. "unrolled" is message passing that
            learns the pattern of activity; it makes fewer errors, and takes longer to detect.
        matrix: `(m, n)` pilots that stay fixed, so that only the detector learns.
        seed: The same seed gives the same model on the same machine.
        n: The number of devices, for a prior.
        dtype: Of the signals. Those of a prior and of records are complex64 by default.
        signal_var: `E|x|²` of the channels that are drawn for records; 1 by default.
        width: Neurons in a hidden layer. For "unrolled", the rank of the pattern if `n > 2 width`.
        steps: The training budget. The learning rate falls to zero over it.
        batch: Signals in a step.
        learning_rate: At its peak.
        examples: Draw this many signals from the prior once, in place of fresh ones all the time.
        patience: Stop after this many validations in a row bring no lower loss.
        bfloat16: Round the products of training to 16 bits. By default, where the hardware has them.
        paper: Follow the paper's recipe: a fixed training set, Adam at 0.001, batches of 128, and a stop
            after five epochs with no gain.
        checkpoint: A file that is written at each validation. A run goes on from it if it exists.
        progress: Called with the number of steps that have just been taken.
    """
    job, store = _prepare(**locals())
    from cuss.learn.trainer import run

    return run(job, store, progress)


def check(*arguments: Any, **keywords: Any) -> Recipe:
    """Refuse what `train` would refuse of these arguments, or return the recipe that it would follow."""
    bound = inspect.signature(train).bind(*arguments, **keywords)
    bound.apply_defaults()
    return _prepare(**bound.arguments)[0].recipe


def _prepare(
    checkpoint: PathLike | None, progress: Progress | None, **arguments: Any
) -> tuple[Job, Checkpoint | None]:
    if progress is not None and not callable(progress):
        raise ValueError(f"progress is {progress!r}; it must be a function, such as the update of a tqdm bar")
    job = plan(**arguments)
    return job, None if checkpoint is None else Checkpoint(checkpoint, job)
