import torch

from mmpretrain_ipe.preference.language.muon import StackedMuon


def test_a_step_follows_the_gradient_with_its_singular_values_levelled():
    generator = torch.Generator().manual_seed(0)
    matrices = [torch.zeros(4, width) for width in (25, 100, 25)]
    for matrix in matrices:
        uneven = torch.tensor([[10.0], [3.0], [1.0], [0.5]])
        matrix.grad = uneven * torch.randn(matrix.shape, generator=generator)
    StackedMuon(matrices).step(rate=0.5)
    for matrix in matrices:
        left, _, right = torch.linalg.svd(matrix.grad, full_matrices=False)
        sizes = left.T @ -matrix @ right.T / (0.5 * 0.2 * matrix.shape[1] ** 0.5)
        assert torch.allclose(sizes, torch.eye(4), atol=0.35)
