import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import f1_score

from mmpretrain_ipe import Preference, PreferenceError, Steerer, UserError, save_rules
from tests.steering.problems import CLASSES, LONG_TAIL, draw, fitted, labels_of, rule

NEW, TRUTH = draw(20_000, LONG_TAIL, seed=1)
POSTERIOR = softmax(NEW + np.log(LONG_TAIL), 1)


@pytest.fixture(scope="module")
def steerer():
    return fitted(6000)


@pytest.mark.parametrize(
    "distort",
    [
        lambda z: z,
        lambda z: 4 * (z + np.log(LONG_TAIL)),
        lambda z: z / 40,
        lambda z: z + np.array([0, 2, -1, 0, 3, 0, -2]),
        lambda z: softmax(z + np.log(LONG_TAIL), 1),
        lambda z: (100 * softmax(z, 1)).round(2),
    ],
    ids=["exact", "overconfident with a prior", "cosines", "biased", "probabilities", "percent"],
)
def test_any_scores_give_the_true_posterior_and_balanced_labels(distort):
    scores, labels = draw(6000, LONG_TAIL)
    policy = Steerer(CLASSES).fit(distort(scores), labels).steer()
    assert np.abs(policy.predict_proba(distort(NEW)) - POSTERIOR).mean() < 0.008
    assert (labels_of(policy, distort(NEW)) == NEW.argmax(1)).mean() > 0.94


def test_a_few_easy_images_do_not_sharpen_the_scores_much():
    assert Steerer(CLASSES).fit(6 * np.eye(7), CLASSES).fitted.calibration.temperature > 0.9


def test_a_class_without_labelled_images_can_still_be_predicted():
    scores, labels = draw(3000)
    policy = Steerer(CLASSES, [50] * 7).fit(scores[labels > 0], labels[labels > 0]).steer()
    assert (labels_of(policy, NEW) == NEW.argmax(1)).mean() > 0.95


def test_costs_give_the_label_of_least_expected_cost_and_leave_the_probabilities(steerer):
    costs = 1 - np.eye(7)
    costs[np.ix_([5, 6], [0, 1, 5])], costs[5, 5], costs[6, 0], costs[1, 2] = 8, 0, 30, 0.1
    policy = steerer.steer(
        [rule("cost", "g", 30, "a"), rule("cost", "fg", 8, "abf"), rule("cost", "b", 0.1, "c")]
    )
    chances = policy.predict_proba(NEW)
    np.testing.assert_allclose(chances, steerer.steer().predict_proba(NEW))
    assert (labels_of(policy, NEW) == (chances @ costs).argmin(1)).mean() > 0.9999
    assert "as many images right as possible" in policy.reading[-1]


def test_a_share_moves_the_probabilities(steerer):
    policy = steerer.steer([rule("share", "fg", 0.5), rule("share", "a", 0)])
    wanted = np.r_[0, LONG_TAIL[1:5], 0.3, 0.2]
    np.testing.assert_allclose(policy.mix, wanted, atol=0.02)
    exact = softmax(NEW[:, 1:] + np.log(wanted[1:]), 1)
    assert np.abs(policy.predict_proba(NEW)[:, 1:] - exact).mean() < 0.01


@pytest.mark.parametrize("more", [[], [rule("recall", "bc", 0.9), rule("cost", "d", 5, "e")]])
@pytest.mark.parametrize(
    "never", [dict(class_weights={"a": 0}), dict(rules=[rule("share", "a", 0)])]
)
def test_a_class_of_weight_or_share_0_is_never_predicted(steerer, never, more):
    policy = steerer.steer(never | {"rules": never.get("rules", []) + more})
    assert "a" not in policy.predict(np.r_[NEW, 1e4 * np.eye(7)])


def test_merged_classes_compete_as_one(steerer):
    policy = steerer.steer(
        [rule("merge", "cd"), rule("merge", "de"), rule("maximise", "", "accuracy")]
    )
    chances = policy.predict_proba(NEW).astype(float)
    pooled = chances.copy()
    pooled[:, 2:5] = chances[:, 2:5].sum(1, keepdims=True)
    wanted = (pooled + 1e-6 * chances).argmax(1)
    assert (labels_of(policy, NEW) == wanted).mean() > 0.999
    (decision,) = policy.decisions(torch.tensor(NEW).float())
    np.testing.assert_allclose(decision.probability, pooled.max(1), atol=2e-3)


def test_each_objective_wins_by_its_own_measure(steerer):
    goals = ("accuracy", "balanced", "macro_f1")
    found = [labels_of(steerer.steer([rule("maximise", "", goal)]), NEW) for goal in goals]
    measures = (
        lambda labels: (labels == TRUTH).mean(),
        lambda labels: np.mean([(labels[c == TRUTH] == c).mean() for c in range(7)]),
        lambda labels: f1_score(TRUTH, labels, average="macro"),
    )
    assert [np.argmax([measure(labels) for labels in found]) for measure in measures] == [0, 1, 2]


def test_a_group_wish_and_weights_combine_with_rules(steerer):
    rules = [rule("cost", "b", 3, "c")]
    plain, tilted, weighted = (
        np.bincount(labels_of(steerer.steer(dict(rules=rules, **more)), NEW))
        for more in ({}, dict(vector=[1, 3, 10]), dict(class_weights={"d": 5}))
    )
    assert tilted[6] > 2 * plain[6] and tilted[0] < plain[0] and weighted[3] > 2 * plain[3]


def test_review_goes_by_probability_unless_a_rule_decides(steerer):
    policy = steerer.steer(review_below=0.6)
    chance = policy.predict_proba(NEW)[np.arange(len(NEW)), labels_of(policy, NEW)]
    assert (policy.needs_review(NEW) == (chance < 0.6)).mean() > 0.9999
    with pytest.raises(PreferenceError, match="a rule also decides"):
        steerer.steer([rule("review", "", 0.1)], review_below=0.6)


def test_auto_finds_single_classes_and_stays_put_without_a_shift(steerer):
    shifted = np.array([5, 2, 50, 3, 2, 35, 3]) / 100
    with torch.inference_mode():
        policy = steerer.steer("auto", draw(4000, shifted, seed=2)[0])
    np.testing.assert_allclose(policy.mix, shifted, atol=0.03)
    np.testing.assert_allclose(steerer.steer("auto", NEW[:300]).mix, LONG_TAIL, atol=0.04)


def test_auto_does_not_take_a_weak_models_lean_for_a_shift():
    random, labels = np.random.default_rng(0), np.arange(9000) % 60
    scores = 1.5 * (1.5 * np.eye(60)[labels] + random.normal(size=(9000, 60)))
    scores += 0.3 * random.normal(size=60)
    steerer = Steerer(range(60), np.arange(60, 0, -1)).fit(scores[:900], labels[:900])
    np.testing.assert_allclose(steerer.steer("auto", scores[900:]).mix, 1 / 60, rtol=0.25)


def test_names_and_groups_stand_for_their_classes():
    names = {name: [] for name in CLASSES} | {"f": ["Fox", "predator"], "g": ["predator"]}
    policy = fitted(500, classes=names).steer(
        dict(class_weights={"predator": 2, "fox": 3}, rules=[rule("recall", ["Predator"], 0.7)])
    )
    assert policy.preference.rules[0].classes == ("f", "g")
    assert policy.preference.class_weights == {"f": 3, "g": 2}


def test_classes_that_are_numbers_are_names_and_not_indices():
    scores, labels = draw(500)
    policy = Steerer(np.arange(1, 8)).fit(scores, labels + 1).steer()
    assert policy.predict(9 * np.eye(7)).tolist() == [1, 2, 3, 4, 5, 6, 7]


def test_a_saved_rules_file_gives_the_same_policy(steerer, tmp_path):
    rules = [rule("recall", "fg", 0.8), rule("cost", "a", 0, "b"), rule("merge", "cd")]
    policy = steerer.steer(dict(vector=[1, 2, 4], class_weights={"e": 2}, rules=rules))
    save_rules(policy.preference, tmp_path / "rules.yaml")
    again = steerer.steer(tmp_path / "rules.yaml")
    assert again.explanation == policy.explanation
    assert (again.predict(NEW) == policy.predict(NEW)).all()


def test_yaml_keeps_class_names_as_text(tmp_path):
    path = tmp_path / "rules.yml"
    path.write_text(
        "```yaml\n- Kind:\xa0False alarms.\n  classes: [no, 007]\n  value: 5%\n```", "utf-8"
    )
    steerer = fitted(500, classes=["no", "007", "7", "d", "e", "f", "g"])
    (found,) = steerer.steer(str(path)).preference.rules
    assert (found.kind, found.classes, found.value) == ("false_alarms", ("no", "007"), 0.05)


@pytest.mark.parametrize(
    ("scores", "labels", "cause"),
    [
        (np.where(np.eye(7), np.nan, 0), CLASSES, "image 1 have a nan"),
        (np.eye(7), [*"abcdef", "gg"], "'gg' is not a class. Closest: g"),
        (np.eye(7), range(1, 8), "label 7 is not a class"),
        (np.eye(6), range(6), r"shape \(6, 6\), but there are 7 classes"),
        (np.eye(7), range(6), "6 labels for 7 rows"),
        (np.eye(7), ["a"] * 7, "two or more classes"),
    ],
)
def test_bad_scores_get_one_line(scores, labels, cause):
    with pytest.raises(UserError, match=cause):
        Steerer(CLASSES).fit(scores, labels)


def test_new_scores_must_be_of_the_labelled_kind(steerer):
    with pytest.raises(UserError, match="were logits, but these are probabilities"):
        steerer.steer().predict(POSTERIOR)


@pytest.mark.parametrize(
    ("preference", "cause"),
    [
        ([rule("share", "a", 0.7), rule("share", "b", 0.5)], "shares cannot all hold"),
        ([rule("share", "ab", 0.1), rule("share", "b", 0.3)], "shares cannot all hold"),
        ([rule("share", "a", 0), rule("recall", "a", 0.5)], "a is never predicted"),
        ([rule("cost", "a", 2, "b"), rule("cost", "a", 3, "b")], "contradict"),
        ([rule("merge", "ab"), rule("cost", "a", 3, "b")], "contradict"),
        ([rule("maximise", "", "accuracy"), rule("maximise", "", "balanced")], "contradict"),
        ([rule("recall", "a", 95)], "from 0 to 1"),
        ([rule("recall", "abcdefg", 0.5)], "pools every class"),
        ([rule("recall", "z", 0.5)], "no class z"),
        ([dict(kind="recall", clases=["a"], value=0.5)], "no entry clases"),
        (Preference(class_weights=dict.fromkeys(CLASSES, 0)), "every class has a weight of 0"),
    ],
)
def test_bad_rules_get_one_line(steerer, preference, cause):
    with pytest.raises(PreferenceError, match=cause) as error:
        steerer.steer(preference)
    assert "\n" not in str(error.value)
