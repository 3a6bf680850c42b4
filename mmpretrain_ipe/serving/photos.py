"""What the page shows of a photo that is dropped on it."""

from base64 import b64encode
from typing import Any

import numpy as np
import torch
from PIL import Image
from starlette.concurrency import run_in_threadpool
from torch import Tensor

from mmpretrain_ipe.apis.prediction.results import to_results
from mmpretrain_ipe.fileio.images import swap_red_and_blue
from mmpretrain_ipe.serving.gallery import for_browser
from mmpretrain_ipe.serving.heat import covered, heat_of, is_faint, overlay
from mmpretrain_ipe.serving.service import Service
from mmpretrain_ipe.serving.wishes import Wish
from mmpretrain_ipe.steering.policy import Policy

_LIKELIEST = 3
_SHOWN_SIDE = 512


async def inspect(service: Service, file: str, wish: Wish, with_heat: bool) -> dict[str, Any]:
    """A photo's label, flags and likeliest classes, the photo as decoded, and its heat map."""
    policy = await service.steering(service.policy, wish)

    def finish(features: Tensor, errors: list[str | None]) -> dict[str, Any]:
        (result,) = to_results(policy, features, [None], errors)
        del result["pred_scores"]
        if result["error"] is None:
            (chances,) = _probabilities(policy, features)
            labels = chances.argsort(descending=True)[:_LIKELIEST].tolist()
            # Under costs or targets, the label need not be among the likeliest.
            shown = dict.fromkeys([*labels, result["pred_label"]])
            result["likeliest"] = [(label, float(chances[label])) for label in shown]
        return result

    (result,) = await service.batcher([file], finish)
    if result["error"] is not None:
        return result
    side = max(_SHOWN_SIDE, 2 * max(service.inferencer.model.input_size))
    photo = await run_in_threadpool(service.gallery.shrunk, file, side)
    result["photo"] = _data_url(photo)
    if with_heat:
        copies = await run_in_threadpool(covered, swap_red_and_blue(np.asarray(photo)))
        parts = await service.batcher(copies, lambda found, _: _probabilities(policy, found))
        heat = heat_of(torch.cat(parts), result["pred_label"])
        result["heat"] = dict(picture=_data_url(overlay(heat, photo.size)), faint=is_faint(heat))
    return result


def _probabilities(policy: Policy, features: Tensor) -> Tensor:
    return torch.cat([decision.probabilities for decision in policy.decisions(features)])


def _data_url(image: Image.Image) -> str:
    content, kind = for_browser(image)
    return f"data:{kind};base64,{b64encode(content).decode()}"
