"""The paper's decoder in torch. `mlp` is the twin."""

import math

import numpy as np
import torch

from cuss.learn.encoder import as_reals, precision
from cuss.learn.mlp import aligned
from cuss.learn.recipe import Recipe


class Network(torch.nn.Module):
    layers = ("w1", "w2", "w3")

    def __init__(
        self, recipe: Recipe, shapes: dict[str, tuple[int, ...]], rates: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Glorot's weights, and output biases that know how often each device is active."""
        super().__init__()
        self.recipe = recipe
        start = {name: np.zeros(shape) for name, shape in shapes.items()}
        for name in self.layers:
            start[name] = rng.uniform(-1, 1, shapes[name]) * math.sqrt(6 / sum(shapes[name]))
        rates = rates.clip(1e-4, 1 - 1e-4)
        start["b3"] = np.log(rates / (1 - rates))
        for name, values in start.items():
            self.register_parameter(name, torch.nn.Parameter(torch.tensor(values, dtype=torch.float32)))

    def forward(self, y: torch.Tensor, A: torch.Tensor, noise_var: float) -> torch.Tensor:
        dtype = precision(self)
        w1, b1, w2, b2, w3, b3 = (weight.to(dtype) for weight in self.parameters())
        values = as_reals(aligned(y) if self.recipe.align else y).to(dtype)
        values = torch.addmm(b1, values, w1).relu_()
        values = torch.addmm(b2, values, w2).relu_()
        return torch.addmm(b3, values, w3).float()
