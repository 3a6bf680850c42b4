import numpy as np
import torch

from mmpretrain_ipe.serving.curves import miss_curve
from mmpretrain_ipe.serving.heat import covered, heat_of, is_faint, overlay


def test_the_curve_has_the_fewest_alarms_for_each_number_of_misses():
    member = np.array([1, 0, 1, 1, 0, 0, 1, 0], bool)
    odds = np.array([9, 8, 7, 5, 5, 4, 3, 1])
    assert miss_curve(member, odds) == [[0, 4], [0, 3], [1, 2], [2, 1], [3, 0]]
    assert miss_curve(member & False, odds) == []


def test_a_long_curve_is_thinned_but_keeps_its_last_misses():
    random = np.random.default_rng(0)
    member = random.random(20_000) < 0.3
    odds = member + random.normal(size=len(member))
    points = miss_curve(member, odds)
    assert len(points) <= 200 and points[0] == [0, member.sum()]
    lowest = np.sort(odds[member])
    assert points[-1] == [(odds[~member] >= lowest[0]).sum(), 0] and points[-2][1] == 1


def test_the_heat_lies_on_what_decides():
    """The stand-in model looks for red, and ignores the green spot."""
    image = np.full((70, 140, 3), 100, np.uint8)
    image[10:20, 100:120], image[50:60, 20:40] = (255, 0, 0), (0, 255, 0)
    red = torch.tensor([float((copy[..., 0] == 255).sum()) for copy in covered(image)]) / 50
    probabilities = torch.stack([0 * red, red], 1).softmax(1)
    heat = heat_of(probabilities, 1)
    assert heat[1, 5] == 1 and not heat[3:].any() and not heat[:, :4].any()
    assert not heat_of(probabilities, 0).any()
    clear_all_over = torch.stack([0 * red, 12 + red / 4], 1).softmax(1)
    assert is_faint(heat_of(clear_all_over, 1)) and not is_faint(heat)
    opacity = np.asarray(overlay(heat, (140, 70)))[..., 3]
    assert opacity.shape == (112, 224) and opacity[24, 176] > 150 and opacity[88, 48] == 0
