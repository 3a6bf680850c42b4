"""From a preference to a policy without targets: the expected mix, and what each label gains."""

from dataclasses import replace

import torch
from torch import Tensor

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.preference.prior import class_prior
from mmpretrain_ipe.preference.rules import Rule
from mmpretrain_ipe.steering.costs import build_gains, macro_f1_gains, merged_sets, pooled
from mmpretrain_ipe.steering.labelled import Labelled
from mmpretrain_ipe.steering.mix import with_shares
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.scoring import Scoring

# Images x classes on which macro F1 is maximised.
_F1_CELLS = 2**25
# Weights further apart than this would leave the range of float32.
_WIDEST_RATIO = 1e-24


def objective(preference: Preference) -> str:
    """What is maximised: ``balanced``, unless a rule or a mix is about single images."""
    asked = list(dict.fromkeys(r.value for r in preference.rules if r.kind == "maximise"))
    if len(asked) > 1:
        raise PreferenceError(
            f"these rules contradict each other: maximise {asked[0]}; maximise {asked[1]}. "
            "Keep one."
        )
    if asked:
        return str(asked[0])
    by_image = any(rule.kind in ("cost", "share", "accuracy") for rule in preference.rules)
    return "accuracy" if by_image or preference.weights_are_mix else "balanced"


def describe_objective(preference: Preference) -> list[str]:
    """Say how mistakes count, if the rules leave that open."""
    kinds = {rule.kind for rule in preference.rules}
    if not kinds or "maximise" in kinds:
        return []
    return [f"  apart from that, {Rule('maximise', value=objective(preference)).describe()}"]


def plan(
    scoring: Scoring, preference: Preference, vector: Tensor, mix: Tensor, labelled: Labelled | None
) -> Policy:
    """Build the policy for everything in a preference but its targets.

    Args:
        vector: The preference's vector as the head gets it, shape ``(3,)``.
        mix: The class mix that holds unless the preference gives another, shape ``(C,)``.
    """
    places, rules = scoring.places, preference.rules
    factors = torch.ones(len(places), dtype=torch.float64)
    # A class with a recall target gets the weight that the target needs.
    named = {
        places[name]: weight
        for name, weight in preference.class_weights.items()
        if name not in preference.recall_targets or not weight or preference.weights_are_mix
    }
    factors[list(named)] = torch.tensor(list(named.values()), dtype=torch.float64)
    if not factors.any():
        raise PreferenceError("every class has a weight of 0. Give some class a weight above 0.")
    if preference.weights_are_mix:
        mix, factors = factors / factors.sum(), torch.ones_like(factors)
    mix = with_shares(mix, rules, places)
    prior, sets = class_prior(vector, scoring.positions).double(), merged_sets(rules, places)
    importance = factors / factors.max() * prior.exp() * (mix > 0)
    if not importance.any():
        raise PreferenceError("these weights and shares leave no class to predict. Allow one.")
    goal, weights = objective(preference), importance
    if goal != "accuracy":
        weights = (importance / pooled(mix, sets)).nan_to_num()
    weights = weights / (weights @ mix)
    bias = ((weights * mix).log() - prior).float()
    weights = torch.where(weights > 0, weights.clamp(min=_WIDEST_RATIO * weights.max()), 0.0)
    gains = build_gains(weights, rules, places, sets)
    policy = Policy(
        scoring,
        preference,
        vector,
        mix,
        gains,
        bias if gains.is_diagonal else None,
        sets=sets if any(rule.kind == "merge" for rule in rules) else None,
        tilted=bool(vector.max() > vector.min()),
    )
    if goal != "macro_f1":
        return policy
    if labelled is None:
        raise PreferenceError("macro F1 is maximised on held-out images, and this model has none.")
    sample = labelled.at_most(_F1_CELLS // len(places))
    posterior = torch.cat([policy.posteriors(part)[1] for part in sample.scorers(len(places))])
    shares = torch.from_numpy(sample.weights(mix))
    gains = macro_f1_gains(posterior, shares, importance / importance.sum(), rules, places)
    return replace(policy, gains=gains, bias=None)
