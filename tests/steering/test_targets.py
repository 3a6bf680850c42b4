import re

import numpy as np
import pytest
from scipy.stats import binomtest

from mmpretrain_ipe import PreferenceError, Steerer
from tests.steering.problems import CLASSES, LONG_TAIL, draw, fitted, holds, labels_of, rate, rule

NEW = draw(30_000, LONG_TAIL, seed=99)
TARGETS = [
    rule("recall", "c", 0.8),
    rule("recall", "efg", 0.9),
    rule("precision", "b", 0.8),
    rule("false_alarms", "efg", 0.1),
    rule("review", "", 0.2),
    rule("accuracy", "", 0.8),
]


@pytest.fixture(scope="module")
def steerers():
    return [fitted(1500, seed=seed) for seed in range(30)]


@pytest.mark.parametrize("target", TARGETS, ids=lambda t: t["kind"] + "".join(t["classes"]))
def test_a_promise_holds_on_new_images_without_much_waste(steerers, target):
    policies = [steerer.steer([target]) for steerer in steerers]
    assert all("promised with 90%" in policy.reading[1] for policy in policies)
    assert np.mean([holds(target, policy, *NEW) for policy in policies]) >= 0.85
    mean = np.mean([rate(target, policy, *NEW) for policy in policies[:10]])
    assert mean == pytest.approx(target["value"], abs=0.08)


def test_copies_in_a_group_count_once():
    scores, labels = draw(400, LONG_TAIL)
    copies = np.repeat(np.arange(400), 6)
    once, grouped, fooled = (
        rate(TARGETS[1], Steerer(CLASSES).fit(*data).steer([TARGETS[1]]), *NEW)
        for data in (
            (scores, labels),
            (scores[copies], labels[copies], copies),
            (scores[copies], labels[copies]),
        )
    )
    assert grouped == pytest.approx(once, abs=0.01) and fooled < grouped - 0.01


def test_a_pooled_target_has_the_fewest_false_alarms(steerers):
    policy, (scores, labels) = steerers[0].steer([TARGETS[1]]), NEW
    pooled = np.exp(scores[:, 4:]) @ LONG_TAIL[4:] / (np.exp(scores) @ LONG_TAIL)
    threshold = np.quantile(pooled[labels >= 4], 1 - rate(TARGETS[1], policy, *NEW))
    best = (pooled[labels < 4] > threshold).mean()
    assert rate(TARGETS[3], policy, *NEW) == pytest.approx(best, abs=0.01)


def test_targets_are_met_together_and_under_a_share():
    rules = [
        rule("recall", "efg", 0.7),
        rule("false_alarms", "efg", 0.3),
        rule("precision", "a", 0.7),
        rule("review", "", 0.1),
    ]
    mix = np.r_[0.2, LONG_TAIL[1:] * 0.8 / 0.6]
    policy = fitted(5000).steer([*rules, rule("share", "a", 0.2)])
    assert all(holds(target, policy, *draw(30_000, mix, seed=5)) for target in rules)


def test_review_makes_up_for_what_labels_cannot_do(steerers):
    rules = [rule("recall", "efg", 0.9), rule("false_alarms", "efg", 0.1)]
    with pytest.raises(PreferenceError, match="exclude each other"):
        steerers[0].steer(rules)
    policy, (scores, labels) = steerers[0].steer([*rules, rule("review", "", 0.6)]), NEW
    flagged = policy.needs_review(scores)
    said = np.where(flagged, labels, labels_of(policy, scores)) >= 4
    assert said[labels >= 4].mean() >= 0.9 and said[labels < 4].mean() <= 0.1
    assert flagged.mean() <= 0.6 and any("counts on review" in line for line in policy.reading)


@pytest.mark.parametrize(
    "rules",
    [
        [rule("recall", "a", 0.95), rule("recall", "b", 0.95)],
        [rule("recall", "fg", 0.95), rule("precision", "fg", 0.9)],
        [rule("accuracy", "", 0.95), rule("review", "", 0.05)],
    ],
)
def test_the_nearest_pair_of_a_refusal_can_be_had(steerers, rules):
    with pytest.raises(PreferenceError, match="exclude each other") as error:
        steerers[0].steer(rules)
    values = re.findall(r"at (?:least|most) ([\d.]+)", str(error.value).split("nearest")[1])
    eased = [r | {"value": float(value) / 100} for r, value in zip(rules, values, strict=True)]
    policy = steerers[0].steer(eased)
    for target in eased:
        assert rate(target, policy, *NEW) == pytest.approx(target["value"], abs=0.07)


def test_a_target_that_is_already_met_changes_nothing(steerers):
    met, plain = steerers[0].steer([rule("recall", "ab", 0.3)]), steerers[0].steer()
    assert (met.predict(NEW[0]) == plain.predict(NEW[0])).all()


def test_too_few_images_give_no_promise_and_leave_the_others_theirs():
    scores, labels = draw(1500, LONG_TAIL)
    kept = np.r_[np.flatnonzero(labels < 6), np.flatnonzero(labels == 6)[:12]]
    steerer = Steerer(CLASSES).fit(scores[kept], labels[kept])
    policy = steerer.steer([rule("recall", "g", 0.9), rule("false_alarms", "a", 0.02)])
    assert (policy.predict(scores[kept][-12:]) == "g").all()
    # 0.1 ** (1 / 12) is 0.8254, and 0.9 ** 22 is the first power below 0.1.
    assert (
        "promised is 82.5: it rests on 12 independent images, and a promise needs 22"
        in policy.reading[1]
    )
    assert "promised with 90%" in policy.reading[2]


def test_overconfident_scores_keep_their_labels_within_a_pooled_set():
    scores, labels = draw(2000, gap=5)
    labels[:6], scores[:6] = 4, 25 * np.eye(7)[0]
    policy = Steerer(CLASSES).fit(scores, labels).steer([rule("recall", "efg", 0.996)])
    assert policy.predict(25 * np.eye(7)[4:]).tolist() == ["e", "f", "g"]


@pytest.mark.parametrize("target", [rule("recall", "a", 1), rule("false_alarms", "a", 0)])
def test_perfection_is_refused(steerers, target):
    with pytest.raises(PreferenceError, match="no number of images can promise"):
        steerers[0].steer([target])


def test_the_counts_are_those_of_the_labelled_images(steerers):
    (scores, labels), policy = draw(1500, LONG_TAIL), steerers[0].steer([TARGETS[1]])
    said, truly = labels_of(policy, scores) >= 4, labels >= 4
    low, high = binomtest(int(said[~truly].sum()), int((~truly).sum())).proportion_ci(0.9)
    size = 1000 * (~truly).mean()
    (line,) = (line for line in policy.explanation if line.startswith("  e, f or g:"))
    assert f"{1000 * (said & truly).mean():.0f} (" in line.split("found")[0]
    assert f"{size * said[~truly].mean():.0f} ({size * low:.0f} to {size * high:.0f}) false" in line
    assert f"{1000 * policy.needs_review(scores).mean():.0f} (" in policy.explanation[-1]
