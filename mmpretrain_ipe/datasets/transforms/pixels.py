"""The arithmetic that every batch of images ``(N, 3, H, W)`` goes through.

On a CPU it runs in NumPy and OpenCV, on one core. torch takes four times as long there: it works
in runs of three channels, and its threads wait for cores that the loader's workers hold.
"""

import cv2
import numpy as np
import torch
from torch import Tensor

# Below this width, a whole batch stays within a CPU's cache and torch is as fast.
_LARGE = 64


def _as_array(images: Tensor) -> np.ndarray | None:
    """The same memory as ``(N, H, W, 3)``, if the images are worth taking out of torch."""
    if torch.compiler.is_compiling() or not images.is_cpu or images.requires_grad:
        return None
    pixels = images.permute(0, 2, 3, 1)
    plain = pixels.is_contiguous() and pixels.dtype in (torch.uint8, torch.float32)
    return pixels.numpy() if plain and len(pixels) and pixels.shape[2] >= _LARGE else None


def unit_floats(pixels: Tensor, reverse: bool) -> Tensor:
    """Copy values from 0 to 255 as floats from 0 to 1, reversing the channels if asked."""
    if (array := _as_array(pixels)) is None:
        return (pixels.flip(1) if reverse else pixels).to(torch.float32, copy=True).div_(255)
    floats = np.empty(array.shape, np.float32)
    for image, result in zip(array, floats, strict=True):
        ordered = cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if reverse else image
        np.divide(ordered, 255, out=result, dtype=np.float32)
    return torch.from_numpy(floats).permute(0, 3, 1, 2)


def normalize(images: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Subtract ``mean`` and divide by ``std``, both ``(3, 1, 1)``, in place."""
    if (array := _as_array(images)) is None:
        return images.sub_(mean).div_(std)
    means, stds = (np.tile(each.numpy().ravel(), (array.shape[2], 1)) for each in (mean, std))
    for image in array:
        image -= means
        image /= stds
    return images


def mirror(images: Tensor, chosen: Tensor) -> Tensor:
    """Mirror left to right the images that ``chosen`` ``(N,)`` marks, possibly in place."""
    if (array := _as_array(images)) is None:
        return torch.where(chosen.view(-1, 1, 1, 1), images.flip(-1), images)
    for index in np.flatnonzero(chosen.numpy()):
        cv2.flip(array[index], 1, array[index])
    return images
