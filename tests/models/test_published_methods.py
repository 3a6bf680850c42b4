"""The baselines' maths, against values worked out by hand or in plain loops."""

import math

import pytest
import torch
from mmengine.optim import OptimWrapper
from mmpretrain.registry import MODELS
from torch.nn import functional as F

from mmpretrain_ipe.engine.assembly import build_classifier
from mmpretrain_ipe.engine.sse_sam import GroupSAMStep
from mmpretrain_ipe.models.heads.lade_head import lade_regulariser
from mmpretrain_ipe.models.heads.ldam_head import margin_loss
from mmpretrain_ipe.models.heads.lsc_head import top_logits

COUNTS = [16, 1, 256, 81]
PRIOR = torch.tensor(COUNTS) / 354
LABELS = torch.tensor([0, 1, 2, 2, 2, 0])
TARGETS = F.one_hot(LABELS, 4).float()


def head(kind, counts=COUNTS, width=4, **options):
    torch.manual_seed(0)
    return MODELS.build(dict(type=kind, in_channels=width, class_counts=counts, **options))


def total(model, features, targets=TARGETS):
    return sum(model.losses(features, targets)[0].values())


def ldam(logits, late):
    margins = torch.tensor([7.5, 15, 3.75, 5])  # 15 / n ** 0.25
    weights = torch.tensor([1 / (1 - 0.9999**n) if late else 1.0 for n in COUNTS])
    return F.cross_entropy(logits - TARGETS * margins, LABELS, weights)


@pytest.mark.parametrize(("done", "late"), [(0.79, False), (0.8, True)])
def test_ldam_and_ride(done, late):
    single, ride, features = head("LDAMHead"), head("RIDEHead"), torch.randn(6, 4)
    single.set_progress(done)
    ride.set_progress(done)
    torch.testing.assert_close(total(single, features), ldam(single(features), late))
    each = [30 * F.normalize(features) @ weight.T for weight in ride.weight]
    heat = 0.95 + 0.2 * PRIOR if late else torch.ones(4)
    heat, expected = heat / heat.max(), 0
    joint = (sum(each) / 3 / heat).softmax(1)
    for logits in each:
        divergence = (joint * (joint.log() - (logits / heat).log_softmax(1))).sum(1).mean()
        expected += ldam(logits, late) - 0.45 * heat.mean() ** 2 * divergence
    torch.testing.assert_close(total(ride, features), expected, atol=1e-4, rtol=1e-5)


def test_a_margin_holds_for_each_label_of_a_mixed_image_however_sure():
    logits, margins = torch.tensor([[[20.0, 0.0]]]), torch.tensor([15.0, 2.0])
    loss = margin_loss(logits, torch.tensor([[0.9, 0.1]]), margins, torch.ones(2))
    assert float(loss) == pytest.approx(0.9 * math.log(1 + math.exp(-5)) + 0.1 * 22)


def test_causal_takes_the_mean_direction_out_of_each_half_at_test_only():
    model, feature = head("CausalHead", [2, 1]), torch.tensor([[3.0, 4.0, 0.0, 2.0]])
    model.weight.data = torch.tensor([[[1.0, 0, 0, 0], [0, 0, 0, 2.0]]])
    model.direction.copy_(torch.tensor([10.0, -40 / 9, 10.0, -20 / 9]))
    trained = model.training_logits(feature)[0, 0]
    assert trained.tolist() == pytest.approx([8 * 0.6 * 32 / 33, 8 * 64 / 65])
    assert model.direction.tolist() == pytest.approx([12, 0, 9, 0], abs=1e-5)
    assert model(feature)[0].tolist() == pytest.approx([8 * -0.3 * 32 / 33, 8 * 64 / 65])


def test_lade():
    model, features = head("LADEHead"), torch.randn(6, 4)
    logits, expected = model(features), 0
    for label, share in enumerate(PRIOR):
        own = logits[label == LABELS, label].mean().nan_to_num()
        partition = (logits[:, label] - (4 * share).log()).exp().mean().log()
        expected += share * (partition + 0.01 * partition**2 - own)
    torch.testing.assert_close(lade_regulariser(logits, TARGETS, PRIOR.log(), 0.01), expected)
    expected = F.cross_entropy(logits + PRIOR.log(), LABELS) + 0.1 * expected
    torch.testing.assert_close(total(model, features), expected)


def test_mislas_smooths_by_count_and_keeps_its_scales():
    model, features, labels = head("MiSLASHead", [101, 1, 51]), torch.randn(3, 4), torch.arange(3)
    model.start_second_stage()
    model.scales.data = torch.tensor([0.5, 2.0, 1.0])
    scaled = (model(features) * model.scales).detach()
    each = [
        F.cross_entropy(row, label, label_smoothing=smoothing)
        for row, label, smoothing in zip(
            scaled, labels, (0.4, 0.1, 0.1 + 0.3 / 2**0.5), strict=True
        )
    ]
    torch.testing.assert_close(model.second_stage_loss(features, labels), sum(each) / 3)
    model.finish_second_stage()
    torch.testing.assert_close(model(features), scaled)


def test_tau_norm_takes_the_first_tau_that_is_best():
    model = head("TauNormHead", [9, 1], width=2)
    model.weight.data = torch.tensor([[[4.0, 0], [0, 1.0]]])
    # The second image needs 4 ** (1 - tau) < 1.9, that is tau > 0.537.
    assert model.best_tau(torch.tensor([[1.0, 0.5], [1.0, 1.9]]), torch.arange(2)) == 0.6
    model.normalise(0.5)
    assert model(torch.ones(1, 2)).tolist() == [[2, 1]]


def test_ncl():
    model, features = head("LSCHead", hard_share=0.5), torch.randn(6, 4)
    adjusted = model.training_logits(features) + torch.tensor(COUNTS).log()
    rival = F.one_hot((adjusted[0] - 99 * TARGETS).argmax(1), 4)
    expected = 0
    for each in (adjusted, adjusted * (TARGETS + rival)):
        for one in each:
            expected += F.cross_entropy(one, LABELS)
            for other in each:
                expected += 0.3 * F.kl_div(
                    one.log_softmax(1), other.softmax(1), reduction="batchmean"
                )
    torch.testing.assert_close(total(model, features), expected)
    logits = torch.tensor([[[3.0, 1.0, 2.0], [-1.0, 4.0, -2.0]]])
    assert top_logits(logits, 2).tolist() == [[[3, 0, 2], [-1, 4, 0]]]


@pytest.mark.parametrize("tail_lead", [0, 4])
def test_lsc_finds_a_skewed_prior_and_leaves_an_even_one(tail_lead):
    model = head("LSCHead", list(range(100, 0, -10)), width=10)
    model.weight.data = 8 * torch.eye(10).repeat(3, 1, 1)
    # As after real training, the rare classes may lead among an image's low logits.
    model.weight.data += torch.linspace(0, tail_lead, 10)[:, None] * (1 - torch.eye(10))
    model.fit_estimator(torch.eye(10), torch.arange(10))
    falling = (100 * 20 ** -torch.linspace(0, 1, 10)).round().long()
    for counts in (falling, falling.flip(0), torch.full((10,), 5)):
        prior = model.estimate_prior(torch.eye(10).repeat_interleave(counts, 0)).exp()
        assert (prior - counts / counts.sum()).abs().sum() < 0.1


@pytest.mark.parametrize("kind", ["CausalHead", "LADEHead", "LSCHead", "MiSLASHead", "RIDEHead"])
def test_a_step_reads_no_value_and_leaves_no_device(kind):
    # A CUDA graph needs both, and so do tensors on the meta device.
    model, batch = head(kind).to("meta"), torch.empty(6, 4, device="meta")
    total(model, batch, batch).backward()
    assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad)


def test_a_standardised_head_ignores_each_channels_offset_and_scale():
    backbone = dict(type="ExpertResNetCIFAR", depth=8, num_experts=1, channels=(4, 4, 4))
    model = build_classifier(
        dict(backbone=backbone, head=dict(type="LADEHead"), standardise=True),
        dict(classes="abcd", class_counts=COUNTS, input_size=(8, 8)),
    )
    features = torch.randn(6, 4)
    moved = features * torch.tensor([1, 10, 100, 3]) + 50
    torch.testing.assert_close(model(moved), model(features), atol=1e-3, rtol=0)
    assert model.head.feature(moved).square().sum(1).mean().item() == pytest.approx(64, rel=1e-3)


def test_sse_sam_sums_each_groups_gradient_at_its_own_perturbed_weights():
    torch.manual_seed(0)
    model = build_classifier(
        dict(
            backbone=dict(type="ExpertResNetCIFAR", depth=8, channels=(4, 4, 4)),
            frozen=True,
            head=dict(type="LinearExpertHead", taus=(0, 0, 0)),
        ),
        dict(classes="abcd", class_counts=COUNTS, input_size=(8, 8)),
    )
    features, tail = torch.randn(6, 4), torch.tensor(COUNTS) < 100
    start = torch.cat([model.head.weight, model.head.bias.mT], 2).detach()

    def gradient(weights, images):
        logits = F.pad(features, (0, 1), value=1.0) @ weights.requires_grad_().mT
        losses = [F.cross_entropy(z[images], LABELS[images], reduction="sum") for z in logits]
        return torch.autograd.grad(sum(losses) / 18, weights)[0]

    expected = start.clone()
    for images, radius in ((~tail[LABELS], 0.5), (tail[LABELS], 1.0)):
        uphill = gradient(start.clone(), images)
        expected -= gradient(start + radius * uphill / uphill.norm(), images)
    optimizer = OptimWrapper(torch.optim.SGD(model.head.parameters(), lr=1.0))
    step = GroupSAMStep(model, model, optimizer, torch.stack([~tail, tail]))
    step.radii = (0.5, 1.0)
    step({"inputs": features, "labels": LABELS})
    torch.testing.assert_close(torch.cat([model.head.weight, model.head.bias.mT], 2), expected)
