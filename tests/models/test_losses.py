from math import exp, log

import pytest
import torch
from mmpretrain.registry import MODELS

from mmpretrain_ipe.models.losses.experts import expert_distillation, smooth_tchebycheff

LOGITS = torch.tensor([[0.0, log(3)], [log(2), 0.0]])


def build(kind, **options):
    return MODELS.build(dict(type=kind, class_counts=[3, 1], **options))


def test_logit_adjusted_loss():
    # With the prior (3/4, 1/4) the rows become (1/2, 1/2) and (6/7, 1/7).
    loss, labels = build("LogitAdjustedLoss"), torch.tensor([1, 0])
    assert loss(LOGITS, labels).item() == pytest.approx((log(2) + log(7 / 6)) / 2)
    weighted = loss(LOGITS, labels, weight=torch.tensor([2.0, 0.0]), avg_factor=4)
    assert weighted.item() == pytest.approx(log(2) / 2)
    soft = loss(LOGITS, torch.tensor([[1.0, 0.0], [0.5, 0.5]]), reduction_override="none")
    assert soft.tolist() == pytest.approx([log(2), (log(7 / 6) + log(7)) / 2])
    plain = build("LogitAdjustedLoss", tau=0.0, loss_weight=2.0)
    assert plain(LOGITS, labels).item() == pytest.approx(log(4 / 3) + log(3 / 2))


def test_binary_logit_adjusted_loss():
    # The odds become (3/4, 3/4) and (3/2, 1/4), so the probabilities (3/7, 3/7) and (3/5, 1/5).
    loss = build("BinaryLogitAdjustedLoss")
    both = -(2 * log(3 / 7) + log(3 / 5) + log(4 / 5)) / 4
    assert loss(LOGITS, torch.tensor([[1, 1], [1, 0]])).item() == pytest.approx(both)
    hard = -(log(4 / 7) + log(3 / 7) + log(3 / 5) + log(4 / 5)) / 4
    assert loss(LOGITS, torch.tensor([1, 0])).item() == pytest.approx(hard)


def test_smooth_tchebycheff():
    expected = 0.3 * log(exp(1 / 0.3) + exp(2 / 0.3))
    assert smooth_tchebycheff(torch.tensor([1.0, 2.0]), 0.3).item() == pytest.approx(expected)


def test_distillation_pulls_experts_to_their_mean():
    # At T = 2 the experts say (3/4, 1/4) and (1/4, 3/4), and their mean (1/2, 1/2).
    logits = torch.tensor([[[log(9), 0.0]], [[0.0, log(9)]]])
    assert expert_distillation(logits, 2.0).item() == pytest.approx(4 * (log(2 / 3) + log(2)) / 2)


def test_feature_distillation_is_one_minus_the_cosine():
    loss = MODELS.build(dict(type="FeatureDistillationLoss", in_channels=2, embed_dims=2))
    loss.maps.data[:] = torch.eye(2)
    features = torch.tensor([[[5.0, 0.0], [0.0, 1.0], [3.0, 4.0]]])
    assert loss(features, torch.tensor([[2.0, 0.0]])).item() == pytest.approx((0 + 1 + 0.4) / 3)
