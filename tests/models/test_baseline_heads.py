import math

import pytest
import torch
from mmpretrain.registry import MODELS
from torch.nn import functional as F

from mmpretrain_ipe import UserError
from mmpretrain_ipe.apis.configs import load_config
from mmpretrain_ipe.engine.assembly import build_classifier
from mmpretrain_ipe.models.heads.reslt_head import branch_loss
from mmpretrain_ipe.models.heads.sade_head import reversed_prior

COUNTS = [20, 1, 50, 5]
BASELINES = ["softmax", "balanced_softmax", "balpoe", "prl", "sade", "reslt"]


def head(kind, **options):
    torch.manual_seed(0)
    return MODELS.build(dict(type=kind, in_channels=8, class_counts=COUNTS, **options))


def classifier(name, **changes):
    config = load_config(f"baselines/{name}", options={"model.backbone.depth": 8})
    model = dict(config.model, data_preprocessor=config.data_preprocessor, **changes)
    return build_classifier(model, dict(classes="abcd", class_counts=COUNTS, input_size=(8, 8)))


def test_the_reversed_prior_swaps_the_counts_by_rank():
    expected = torch.tensor([5, 50, 1, 20]) / 76
    torch.testing.assert_close(reversed_prior(torch.tensor(COUNTS)).exp(), expected)


def test_sade_trains_a_forward_a_uniform_and_a_backward_expert():
    model, features, labels = head("SADEHead"), torch.randn(6, 8), torch.arange(6) % 4
    prior, backward = ((torch.tensor(c) / 76).log() for c in (COUNTS, [5, 50, 1, 20]))
    each = [
        F.cross_entropy(30 * F.normalize(features) @ weight.T + shift, labels)
        for weight, shift in zip(model.weight, (0, prior, prior - 2 * backward), strict=True)
    ]
    loss = model.losses(features, F.one_hot(labels).float())[0]["loss"]
    torch.testing.assert_close(loss, sum(each) / 3)


def test_a_mixed_image_counts_for_a_branch_by_its_share():
    logits = torch.tensor([[[0.5, 0.5]], [[0.75, 0.25]]]).log()
    loss = branch_loss(logits, torch.tensor([[0.6, 0.4]]), torch.tensor([[1.0, 1.0], [0.0, 1.0]]))
    assert float(loss) == pytest.approx((math.log(2) + 0.4 * math.log(4)) / 1.4)


def test_reslt_trains_each_branch_on_its_classes_and_predicts_from_the_sum():
    model = head("ResLTHead", beta=0.7, starts=(0.3, 0.9))
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter)
    features, labels = torch.randn(8, 8), torch.arange(8) % 4
    unit = (features - features.mean(0)) / (features.var(0, correction=0) + 1e-5).sqrt()
    each = [(unit * n.weight + n.bias) @ model.weight[0].T + model.bias for n in model.norms]
    pairs = [
        F.cross_entropy(logits[image], label)
        for logits, classes in zip(each, ({0, 1, 2, 3}, {0, 1, 3}, {1}), strict=True)
        for image, label in enumerate(labels)
        if int(label) in classes
    ]
    expected = 0.7 * sum(pairs) / len(pairs) + 0.3 * F.cross_entropy(sum(each), labels)
    torch.testing.assert_close(
        model.losses(features, F.one_hot(labels).float())[0]["loss"], expected
    )
    torch.testing.assert_close(model(features), sum(each), atol=1e-4, rtol=1e-4)


def test_reslt_splits_cifar_at_its_shot_groups():
    counts = [int(500 * 100 ** (-c / 99)) for c in range(100)]
    model = MODELS.build(dict(type="ResLTHead", in_channels=8, class_counts=counts))
    assert model.masks.argmax(1).tolist() == [0, 35, 70]


def test_reslt_refuses_what_it_cannot_use():
    with pytest.raises(UserError, match="from 0 to 1"):
        head("ResLTHead", starts=(35, 70))
    with pytest.raises(UserError, match="num_experts=1"):
        head("ResLTHead")(torch.randn(4, 3, 8))


@pytest.mark.parametrize("name", ["sade", "reslt"])
def test_a_step_with_mixup_and_a_cue_reads_no_value_and_leaves_no_device(name):
    # Tensors on the meta device have no values to read, and do not mix with the CPU's. A CUDA graph
    # needs the same two things.
    model = classifier(name, cue_losses=dict(vlm=dict(type="BinaryLogitAdjustedLoss"))).to("meta")
    soft = torch.empty(6, 4, device="meta")
    losses = model.loss(torch.empty(6, 64, device="meta"), {"label": soft, "vlm": soft})
    sum(losses.values()).backward()
    assert set(losses) == {"loss_cls", "loss_vlm"}
    assert all(parameter.grad is not None for parameter in model.head.parameters())


@pytest.mark.parametrize("name", BASELINES)
def test_the_baselines_share_the_quick_recipe(name):
    ours, theirs = load_config("ipe/resnet32_cifar100lt_quick"), load_config(f"baselines/{name}")
    assert {key for key in ours if ours[key] != theirs[key]} <= {
        "model",
        "test_cfg",
        "work_dir",
        "calibration",
    }
