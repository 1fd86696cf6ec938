"""An image from a quarter as many measurements as pixels, by AMP and by basis pursuit, in two bases."""

import numpy as np

import cuss
from cuss import matrices, plot
from scripts.figures.command import figure_command


@figure_command
def main(data, device):
    path, _, name = data.partition(":")
    image = cuss.load(path, name or None).astype(float)
    A = matrices.subsampled_dct(image.size // 4, image.size, seed=0)
    y = A @ image.ravel()
    shown = {"original": image}
    for basis in ("dct", "db4"):
        sensing = matrices.in_basis(A, basis, image.shape)
        results = {"AMP": cuss.amp(sensing, y, device=device)}
        results["basis pursuit"] = cuss.basis_pursuit(sensing, y, tol=1e-4, device=device)
        for method, result in results.items():
            estimate = matrices.from_coefficients(result.x, basis, image.shape).reshape(image.shape)
            error = np.sqrt(cuss.metrics.nmse(estimate, image))
            state = "" if result.converged else ", not converged"
            shown[f"{method}, {basis}: error {error:.1%}{state}"] = estimate
    return plot.images(shown, title="Measured at 25 %", same_scale=True)


if __name__ == "__main__":
    main()
