"""SigPy's accelerated proximal gradient, given the whole batch at once and spared its search for a step."""

import warnings
from collections.abc import Iterator

from cuss.device import Array, namespace


def problem(device: str) -> str | None:
    """Why SigPy cannot run on `device`, or None if it can."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about GPU libraries that are not used here
            import sigpy
    except ImportError as error:
        return f"{error}; it comes with the extra [benchmark]"
    return "it cannot use this CuPy" if device == "cuda" and not sigpy.config.cupy_enabled else None


def iterates(A: Array, y: Array, lam: float) -> Iterator[Array]:
    """The estimates `(signals, n)` of the LASSO, one after another."""
    import sigpy

    xp, shape = namespace(y), (A.shape[1], len(y))
    app = sigpy.app.LinearLeastSquares(
        sigpy.linop.MatMul(shape, A),
        xp.ascontiguousarray(y.T),
        proxg=sigpy.prox.L1Reg(shape, lam),
        alpha=float(xp.linalg.norm(A, 2)) ** -2,
        show_pbar=False,
    )
    while True:
        app.alg.update()
        yield app.x.T
