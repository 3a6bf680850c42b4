import copy

import pytest
import torch
from mmengine.optim import OptimWrapper
from torch import nn

from mmpretrain_ipe.engine.optimizers.constructor import MergedGroupsConstructor
from mmpretrain_ipe.engine.optimizers.muon import MuonSGD
from mmpretrain_ipe.engine.optimizers.schedule import WarmupDecayLR


def test_muon_agrees_with_torchs_muon_and_sgd():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3), nn.Conv2d(8, 8, 3))
    theirs = copy.deepcopy(ours)
    ours.to(memory_format=torch.channels_last)
    matrices = [nn.Parameter(conv.weight.detach().flatten(1).clone()) for conv in theirs[1:]]
    rest = [theirs[0].weight, *(conv.bias for conv in theirs)]
    optimizers = [
        MuonSGD(ours.parameters(), lr=0.1, muon_lr=0.05, muon_weight_decay=0.1),
        torch.optim.Muon(matrices, lr=0.05, weight_decay=0.1, momentum=0.9, ns_steps=4),
        torch.optim.SGD(rest, lr=0.1, momentum=0.9, nesterov=True, weight_decay=5e-4),
    ]
    mine = [ours[1].weight, ours[2].weight, ours[0].weight, *(conv.bias for conv in ours)]
    for _ in range(3):
        for left, right in zip(mine, matrices + rest, strict=True):
            left.grad = torch.randn_like(left)
            right.grad = left.grad.reshape(right.shape).clone()
        for optimizer in optimizers:
            optimizer.step()
    for left, right in zip(mine, matrices + rest, strict=True):
        # Newton-Schulz runs in bf16; three steps move a weight by about 0.01.
        tolerance = 1e-3 if right.ndim == 2 else 1e-6
        torch.testing.assert_close(left.reshape(right.shape), right, atol=tolerance, rtol=0)


def test_groups_with_equal_settings_are_merged():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(2, 2))
    wrapper = MergedGroupsConstructor(
        dict(optimizer=dict(type="AdamW", lr=0.1)),
        dict(custom_keys={"1.": dict(decay_mult=0.0)}),
    )(model)
    groups = wrapper.optimizer.param_groups
    assert [(len(g["params"]), g["weight_decay"]) for g in groups] == [(4, 0.01), (2, 0.0)]


@pytest.mark.parametrize(
    ("decay", "expected"),
    [
        ("linear", [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ("cosine", [0.5, 1, 1, 0.85355, 0.5, 0.14645]),
        ("step", [0.5, 1, 1, 0.1, 0.1, 0.01]),
    ],
)
def test_schedules(decay, expected):
    wrapper = OptimWrapper(torch.optim.SGD([torch.zeros(1)], lr=1.0))
    schedule = WarmupDecayLR(wrapper, end=6, warmup=1 / 3, decay=decay, milestones=(0.5, 0.8))
    rates = []
    for _ in range(6):
        rates.append(wrapper.get_lr()["lr"][0])
        wrapper.step()
        schedule.step()
    assert rates == pytest.approx(expected, abs=1e-5)
