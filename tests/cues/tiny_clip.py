"""A random CLIP that is small enough to build in a test."""

import json

import open_clip
import torch
from safetensors.torch import save_file


def write_tiny_clip(folder, seed=0, quick_gelu=True):
    """Save a CLIP for 32 px images (width 24, embedding 16) and return its ``model`` setting."""
    config = dict(
        embed_dim=16,
        quick_gelu=quick_gelu,
        vision_cfg=dict(image_size=32, patch_size=8, layers=3, width=24, head_width=8),
        text_cfg=dict(context_length=16, width=8, heads=2, layers=1),
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        state = open_clip.CLIP(**config).state_dict()
        # Fresh biases are zero and norms the identity, which would hide one that is left out.
        state = {name: value + 0.1 * torch.randn_like(value) for name, value in state.items()}
    folder.mkdir(parents=True, exist_ok=True)
    save_file(state, folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return f"local-dir:{folder}"
