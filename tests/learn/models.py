"""A model with random weights, made without torch."""

import numpy as np

from cuss import learn, matrices
from cuss.device import parts_of
from cuss.learn.recipe import Recipe
from cuss.learn.units import Units


def random_model(dtype="complex64", m=4, n=6):
    recipe, rng = Recipe(steps=1, batch=1, learning_rate=0.1, width=16), np.random.default_rng(0)
    shapes = learn.DECODERS["mlp"].shapes(recipe, m, n, parts_of(np.dtype(dtype)))
    weights = {name: rng.standard_normal(shape, np.float32) / 2 for name, shape in shapes.items()}
    A = matrices.gaussian(m, n, dtype=dtype, seed=0)
    return learn.Model(A, 0.4, 0.1, 1, "mlp", recipe, Units(3.0, 0.1, 2.0), weights)
