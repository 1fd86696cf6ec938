"""Adam, and Muon for the decoder's layers. All their state is in named tensors, ready for a checkpoint.

Muon replaces a layer's momentum `U S Vᵀ` by about `U Vᵀ`, so that every direction learns at the same speed.
"""

from collections.abc import Collection

import torch

from cuss.learn.recipe import Recipe

_BETAS = 0.9, 0.999
_MOMENTUM = 0.95
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 3
_WEIGHT_DECAY = 0.02
_TINY = 1e-15


class Optimizer:
    def __init__(self, weights: dict[str, torch.Tensor], layers: Collection[str], recipe: Recipe) -> None:
        self.weights, self.recipe = weights, recipe
        self.means = {name: torch.zeros_like(weight) for name, weight in weights.items()}
        by_adam = [name for name in weights if not (recipe.muon_rate and name in layers)]
        self.squares = {name: torch.zeros_like(weights[name]) for name in by_adam}

    def step(self, loss: torch.Tensor, step: int) -> None:
        gradients = torch.autograd.grad(loss, list(self.weights.values()))
        with torch.no_grad():
            if self.recipe.clip:
                gradients = clipped(gradients, self.recipe.clip)
            for name, gradient in zip(self.weights, gradients, strict=True):
                # The moments of a dead neuron would decay into denormal numbers, on which a CPU crawls.
                (self._adam if name in self.squares else self._muon)(name, gradient + _TINY, step)

    def _adam(self, name: str, gradient: torch.Tensor, step: int) -> None:
        mean = self.means[name].lerp_(gradient, 1 - _BETAS[0])
        square = self.squares[name].lerp_(gradient.square_(), 1 - _BETAS[1])
        first, second = (1 - beta ** (step + 1) for beta in _BETAS)
        rate = self.recipe.learning_rate * self.recipe.pace(step)
        self.weights[name].addcdiv_(mean, (square / second).sqrt_().add_(1e-8), value=-rate / first)

    def _muon(self, name: str, gradient: torch.Tensor, step: int) -> None:
        mean = self.means[name].lerp_(gradient, 1 - _MOMENTUM)
        ahead = gradient.lerp_(mean, _MOMENTUM)
        direction = orthogonalised(ahead, torch.bfloat16 if self.recipe.bfloat16 else torch.float32)
        inputs, outputs = mean.shape
        rate = self.recipe.muon_rate * self.recipe.pace(step)
        self.weights[name].mul_(1 - rate * _WEIGHT_DECAY)
        self.weights[name].sub_(direction.float(), alpha=rate * max(1, outputs / inputs) ** 0.5)


def clipped(gradients: tuple[torch.Tensor, ...], most: float) -> tuple[torch.Tensor, ...]:
    """The same direction, with a norm of at most `most`. Message passing now and then gives a huge one."""
    norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
    factor = most / norm.clamp(min=most)
    return tuple((gradient * factor).nan_to_num_(0, 0, 0) for gradient in gradients)


def orthogonalised(matrix: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Newton-Schulz: an odd polynomial, applied a few times, takes the singular values to about 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T, dtype).T
    a, b, c = _NEWTON_SCHULZ
    X = (matrix / (matrix.norm() + _TINY)).to(dtype)
    for _ in range(_ITERATIONS):
        gram = X @ X.T
        X = torch.addmm(X, torch.addmm(gram, gram, gram, beta=b, alpha=c), X, beta=a)
    return X
