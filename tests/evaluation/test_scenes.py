import torch

from mmpretrain_ipe.evaluation.scenes import with_scenes


def features_of(labels, scenes):
    """Classes and a few poses are loud, and what makes a scene is faint."""
    torch.manual_seed(0)
    poses = 3 * torch.randn(len(labels), 4) @ torch.randn(4, 200)
    shots = torch.randn(int(scenes.max()) + 1, 200)[scenes] + 0.3 * torch.randn(len(labels), 200)
    return 4 * torch.randn(5, 200)[labels] + poses + shots


def test_photos_of_one_scene_are_joined_and_earlier_groups_stay_whole():
    scenes = torch.arange(300).repeat(3)
    labels, groups = scenes % 5, torch.arange(900)
    groups[1] = 0
    found = with_scenes(features_of(labels, scenes), labels, groups).view(3, 300)
    assert (found == found[0]).all() and len(found.unique()) == 299 and found[0, 0] == found[0, 1]


def test_images_that_are_merely_alike_stay_alone():
    alone = torch.arange(900)
    assert len(with_scenes(features_of(alone % 5, alone), alone % 5, alone).unique()) == 900
