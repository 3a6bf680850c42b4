import pytest
import torch
from mmpretrain.registry import MODELS
from mmpretrain.structures import DataSample
from torch.nn import functional as F

import mmpretrain_ipe
from mmpretrain_ipe.engine.assembly import build_classifier
from mmpretrain_ipe.engine.calibration import new_steerer
from mmpretrain_ipe.models.heads.generated import joint_logits

COUNTS = [50, 20, 5, 1]


def head(**options):
    torch.manual_seed(0)
    return MODELS.build(dict(type="HyperExpertHead", in_channels=8, class_counts=COUNTS, **options))


def scramble(module):
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module


def test_the_factored_logits_are_those_of_the_generated_weights():
    model, features, vector = scramble(head()), torch.randn(5, 3, 8), torch.tensor([0.1, 0.2, 0.7])
    core, bias = model.hypernetwork(vector)
    for e, logits in enumerate(model.experts(features)(vector)):
        weights = model.weight[e] + model.up[e] @ core[e] @ model.down[e]
        cosines = F.cosine_similarity(features[:, e, None], weights[None], dim=-1)
        torch.testing.assert_close(logits, 30 * cosines + bias[e], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shares", [None, [0.5, 0.125, 0.375]])
@pytest.mark.parametrize("kind", ["HyperExpertHead", "ExpertHead"])
@pytest.mark.parametrize("shape", [(5, 3, 8), (100, 3, 1100), (100, 1100)], ids=str)
def test_joint_logits_are_the_experts_sum_at_every_size(kind, shares, shape):
    torch.manual_seed(0)
    model = MODELS.build(dict(type=kind, in_channels=shape[-1], class_counts=[9] * 2001))
    features, vector = torch.randn(shape), torch.tensor([0.1, 0.2, 0.7])
    each = scramble(model).experts(features)(vector)
    wanted = sum(share * own for share, own in zip(shares or [1 / 3] * 3, each, strict=True))
    with torch.no_grad():
        found = joint_logits(model.experts(features), vector, shares and torch.tensor(shares))
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("mu", [None, 0.3])
def test_each_expert_is_trained_toward_its_own_prior(mu):
    model, features, labels = head(tchebycheff=mu), torch.randn(6, 8), torch.arange(6) % 4
    prior = (torch.tensor(COUNTS) / 76).log()
    each = torch.stack(
        [
            F.cross_entropy(30 * F.normalize(features) @ weight.T + tau * prior, labels)
            for tau, weight in enumerate(model.weight)
        ]
    )
    loss = model.loss((features,), [DataSample().set_gt_label(label) for label in labels])["loss"]
    expected = each.mean() if mu is None else mu * (each.double() / mu).exp().sum().log()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)


def test_the_head_stays_small_at_the_size_of_inaturalist():
    large = MODELS.build(dict(type="HyperExpertHead", in_channels=2048, class_counts=[9] * 8142))
    assert sum(p.numel() for p in large.parameters()) <= 1.25 * 3 * 8142 * 2048


@pytest.mark.parametrize("seed", range(10))
def test_any_preference_gives_finite_scores_and_a_weight_never_lowers_its_recall(seed):
    torch.manual_seed(seed)
    size = int(torch.randint(2, 30, ()))
    counts = (10 ** (6 * torch.rand(size))).long() * (torch.rand(size) > 0.1)
    classes = [f"c{number}" for number in range(size)]
    config = dict(
        backbone=dict(type="ExpertResNetCIFAR", depth=8, channels=(4, 4, 8)),
        head=dict(type="HyperExpertHead", prior_bias=bool(seed % 2)),
    )
    facts = dict(classes=classes, class_counts=counts.tolist(), input_size=(8, 8))
    model = scramble(build_classifier(config, facts)).eval()
    features = torch.randn(300, 3, 8) * (torch.rand(300, 1, 1) > 0.02)
    vector = (10.0 ** torch.randint(-300, 300, (3,)).double()).tolist()
    vector[seed % 3] *= seed % 2
    found = torch.zeros(300, dtype=torch.bool)
    for weight in (1e-300, 0.1, 1, 3, 1e300):
        policy = new_steerer(model).steer(mmpretrain_ipe.Preference(vector, {"c1": weight}))
        logits = next(policy.decisions(features)).scores
        assert logits.isfinite().all()
        assert (logits.argmax(1) == 1)[found].all()
        found = logits.argmax(1) == 1
    assert found.all()
