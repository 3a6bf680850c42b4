import torch

from mmpretrain_ipe.utils.muon import nesterov, orthogonalize


def test_an_update_keeps_its_directions_with_its_singular_values_levelled():
    generator = torch.Generator().manual_seed(0)
    uneven = torch.tensor([[10.0], [3.0], [1.0], [0.5]])
    matrices = [uneven * torch.randn(4, width, generator=generator) for width in (25, 100, 25)]
    updates = [matrices[0], matrices[1].view(4, 4, 5, 5), matrices[2]]
    for matrix, levelled in zip(matrices, orthogonalize(updates, steps=5), strict=True):
        left, _, right = torch.linalg.svd(matrix, full_matrices=False)
        assert torch.allclose(left.T @ levelled.flatten(1) @ right.T, torch.eye(4), atol=0.35)


def test_nesterov_looks_one_step_ahead():
    buffer = torch.tensor([4.0])
    (update,) = nesterov([torch.tensor([1.0])], [buffer], momentum=0.5)
    assert (buffer.item(), update.item()) == (3.0, 2.5)
