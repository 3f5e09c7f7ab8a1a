"""The generalised eigenproblem that TJM and JGSA solve in each round."""

import torch
from torch import Tensor

from transferable.runtime.compute.matmul import multiply_without_grad


class Eigensolver:
    """Subspace iteration for the `count` leading eigenvectors of a matrix of order `size`.

    An iteration is quadratic in `size`, and each call is warm-started from the previous result.
    """

    def __init__(self, size: int, count: int, device: torch.device):
        self.count = min(count, size)
        self.block = torch.randn(size, min(3 * count, size), device=device)

    def __call__(self, matrix: Tensor, factor: Tensor) -> Tensor:
        """Solve `matrix` v = value (I + U U') v with v' (I + U U') v = 1, where U is `factor`."""
        basis, singular_values, _ = torch.linalg.svd(factor, full_matrices=False)
        shrinkage = (1 + singular_values.square()).rsqrt() - 1

        def whiten_block(block: Tensor) -> Tensor:
            return block + (basis * shrinkage) @ (basis.T @ block)

        image = self.block
        for _ in range(100):
            block = torch.linalg.qr(image).Q
            image = whiten_block(multiply_without_grad(whiten_block(block).T, matrix.T).T)
            eigenpairs = torch.linalg.eigh((block.T @ image).double())
            values, rotation = (part.flip(-1).float() for part in eigenpairs)
            self.block, image = block @ rotation, image @ rotation
            residuals = torch.linalg.vector_norm(image - self.block * values, dim=0)
            if (residuals <= 1e-3 * values + 1e-6 * values[0])[: self.count].all():
                break
        return whiten_block(self.block[:, : self.count])
