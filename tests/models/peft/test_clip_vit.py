import copy
import json
import os

import numpy as np
import onnxruntime
import open_clip
import pytest
import torch
import torch.nn.functional as F
from mmengine.runner.checkpoint import get_state_dict, load_state_dict
from mmpretrain.registry import MODELS
from torch import nn

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.peft import CLIPViT
from mmpretrain_ipe.models.peft.methods import default_rank
from tests.cues.tiny_clip import write_tiny_clip

WIDTH, LAYERS, RANK, TOKENS = 24, 3, 4, 10
BOTTLENECK = 2 * WIDTH + (WIDTH * RANK + RANK) + (RANK * WIDTH + WIDTH)
TRAINED = {
    "LoRA": LAYERS * 2 * 2 * WIDTH * RANK,
    "Adapter": LAYERS * BOTTLENECK,
    "AdaptFormer": LAYERS * (BOTTLENECK + 1),
    "VPTShallow": TOKENS * WIDTH,
    "VPTDeep": LAYERS * TOKENS * WIDTH,
}
IMAGES = torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def clip_name(tmp_path_factory):
    return write_tiny_clip(tmp_path_factory.mktemp("clip"))


def build(clip_name, method, **settings):
    peft = method and dict(type=method)
    return MODELS.build(
        dict(type="CLIPViT", model=clip_name, peft=peft, num_classes=100, **settings)
    )


def original(clip_name, **settings):
    visual = open_clip.create_model(clip_name, **settings).visual.eval()
    visual.proj = None
    return visual


def trained(backbone):
    torch.manual_seed(0)
    optimizer = torch.optim.SGD(backbone.parameters(), lr=0.5, weight_decay=0.01)
    for _ in range(3):
        optimizer.zero_grad()
        F.mse_loss(backbone(IMAGES)[0], torch.randn(3, WIDTH)).backward()
        optimizer.step()
    return backbone


@pytest.mark.parametrize("method", [None, "LoRA", "Adapter", "AdaptFormer"])
def test_starts_as_the_frozen_model(clip_name, method):
    backbone = build(clip_name, method)
    backbone.init_weights()
    (features,) = backbone(IMAGES)
    torch.testing.assert_close(features, original(clip_name)(IMAGES))


def test_a_model_with_plain_gelu_is_reproduced(tmp_path):
    model = write_tiny_clip(tmp_path, quick_gelu=False)
    torch.testing.assert_close(build(model, None)(IMAGES)[0], original(model)(IMAGES))


@pytest.mark.parametrize("method", TRAINED)
def test_trains_and_saves_only_its_own_parameters(clip_name, method):
    backbone = build(clip_name, method)
    before = copy.deepcopy(dict(backbone.named_parameters()))
    after = dict(trained(backbone).named_parameters())
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name, value in after.items() if value.requires_grad}
    assert all(after[name].grad.any() for name in changed)
    assert sum(after[name].numel() for name in changed) == TRAINED[method]
    assert set(backbone.requires_grad_(False).state_dict()) == changed


@pytest.mark.parametrize("method", TRAINED)
def test_matches_the_method_written_out_on_open_clip(clip_name, method):
    backbone, visual = trained(build(clip_name, method)), original(clip_name)
    state = backbone.state_dict()

    def bottleneck(x, at):
        x = F.layer_norm(x, [WIDTH], state[f"{at}.norm.weight"], state[f"{at}.norm.bias"])
        x = F.linear(x, state[f"{at}.down.weight"], state[f"{at}.down.bias"]).relu()
        return F.linear(x, state[f"{at}.up.weight"], state[f"{at}.up.bias"])

    x = visual._embeds(IMAGES)
    for number, block in enumerate(visual.transformer.resblocks):
        at = f"blocks.{number}"
        if method == "VPTDeep" or (method == "VPTShallow" and number == 0):
            x = torch.cat([x[:, :17], state[f"{at}.prompts"].expand(3, -1, -1)], dim=1)
        if method == "LoRA":
            query, _, value = block.attn.in_proj_weight.data.chunk(3)
            for weight, name in [(query, f"{at}.query"), (value, f"{at}.value")]:
                weight += state[f"{name}.lora_up.weight"] @ state[f"{name}.lora_down.weight"] / RANK
        x = x + block.attention(block.ln_1(x))
        update = block.mlp(block.ln_2(x))
        if method == "Adapter":
            update = update + bottleneck(update, f"{at}.after_mlp")
        if method == "AdaptFormer":
            update = update + state[f"{at}.beside_mlp.scale"] * bottleneck(x, f"{at}.beside_mlp")
        x = x + update
    torch.testing.assert_close(backbone(IMAGES)[0], visual.ln_post(x[:, 0]), atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    "save, load",
    [
        (nn.Module.state_dict, nn.Module.load_state_dict),
        (get_state_dict, lambda model, state: load_state_dict(model, state, strict=True)),
    ],
    ids=["torch", "mmengine"],
)
def test_a_checkpoint_loads_strictly_inside_a_classifier(clip_name, save, load):
    model = nn.Sequential(trained(build(clip_name, "LoRA")))
    state = save(model)
    assert sum(value.numel() for value in state.values()) == TRAINED["LoRA"]
    fresh = nn.Sequential(build(clip_name, "LoRA"))
    load(fresh, state)
    assert torch.equal(fresh(IMAGES)[0], model(IMAGES)[0])
    with pytest.raises(RuntimeError, match="prompts"):
        load(nn.Sequential(build(clip_name, "VPTDeep")), state)
    del state["0.blocks.1.value.lora_up.weight"]
    with pytest.raises(RuntimeError, match="lora_up"):
        load(fresh, state)


def test_base_weights_that_were_unfrozen_are_saved_too(clip_name):
    backbone, fresh = build(clip_name, None), build(clip_name, None)
    backbone.final_norm.requires_grad_(True)
    fresh.load_state_dict(trained(backbone).state_dict())
    assert torch.equal(fresh(IMAGES)[0], backbone(IMAGES)[0])


def test_runs_at_another_resolution_and_resizes_its_input(clip_name):
    backbone, small = build(clip_name, None, img_size=16), IMAGES[..., :16, :16]
    torch.testing.assert_close(backbone(small)[0], original(clip_name, force_image_size=16)(small))
    flat = IMAGES[..., :1, :1]
    for size in (8, 40):
        torch.testing.assert_close(
            backbone(flat.expand(-1, -1, size, size))[0], backbone(flat.expand(-1, -1, 16, 16))[0]
        )


def test_the_text_head_ranks_as_zero_shot_clip_does(clip_name):
    backbone, clip = build(clip_name, "LoRA"), open_clip.create_model(clip_name).eval()
    weights = backbone.class_weights(["oak_tree", "fox"])
    texts = clip.encode_text(
        open_clip.tokenize(["a photo of a oak tree.", "a photo of a fox."], 16), normalize=True
    )
    ratio = (backbone(IMAGES)[0] @ weights.T) / (clip.encode_image(IMAGES) @ texts.T)
    torch.testing.assert_close(ratio, ratio[:1].expand(3, 2), atol=1e-3, rtol=1e-3)
    assert (ratio > 0).all()
    torch.testing.assert_close(weights.norm(dim=1), torch.ones(2))


@pytest.mark.parametrize("method", ["LoRA", "AdaptFormer", "VPTDeep"])
def test_bfloat16_stays_close(clip_name, method):
    backbone = trained(build(clip_name, method))
    with torch.autocast("cpu", torch.bfloat16):
        (features,) = backbone(IMAGES)
    assert F.cosine_similarity(features, backbone(IMAGES)[0]).min() > 0.999


def test_exports_to_onnx_for_any_batch_size(clip_name, tmp_path):
    backbone = trained(build(clip_name, "VPTDeep", img_size=40)).eval()
    path = tmp_path / "backbone.onnx"
    torch.onnx.export(backbone, (IMAGES[:2],), path, dynamic_shapes=[{0: "batch"}], verbose=False)
    (features,) = onnxruntime.InferenceSession(path).run(None, {"images": IMAGES.numpy()})
    np.testing.assert_allclose(features, backbone(IMAGES)[0].detach(), atol=1e-4)


def test_default_ranks():
    counts = [2, 47, 48, 100, 365, 1000, 8142]
    assert [default_rank(count) for count in counts] == [1, 1, 2, 4, 8, 32, 256]


@pytest.mark.parametrize(
    "settings, message",
    [
        (dict(peft=dict(type="os.system")), "one of LoRA, Adapter"),
        (dict(peft=dict(type="ResNet")), "one of LoRA, Adapter"),
        (dict(peft="LoRA"), "dict"),
        (dict(peft=dict(type="LoRA", rnak=2)), "no setting 'rnak'. It takes: rank"),
        (dict(peft=dict(type="LoRA")), "needs a `rank`"),
        (dict(peft=dict(type="VPTDeep", tokens=0)), "tokens must be"),
        (dict(img_size=20), "multiple of"),
        (dict(prompt="a photo"), "class name"),
        (dict(weights="openai"), "its own weights"),
        (dict(model="ViT-Z"), "no such architecture"),
    ],
)
def test_mistakes_are_named(clip_name, settings, message):
    with pytest.raises(UserError, match=message):
        CLIPViT(**{"model": clip_name, **settings})


def test_a_folder_without_weights_is_not_used_at_random(tmp_path):
    model = write_tiny_clip(tmp_path)
    (tmp_path / "open_clip_model.safetensors").unlink()
    with pytest.raises(UserError, match="cannot load CLIP"):
        CLIPViT(model=model)


def test_base_weights_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    model = write_tiny_clip(tmp_path)
    (tmp_path / "open_clip_model.safetensors").unlink()
    torch.save({"logit_scale": MakesFolder()}, tmp_path / "model.pth")
    with pytest.raises(UserError, match="other than plain weights"):
        CLIPViT(model=model)
    assert not (tmp_path / "ran").exists()


def test_a_base_config_cannot_name_another_library(tmp_path):
    model = write_tiny_clip(tmp_path)
    config = json.loads((tmp_path / "open_clip_config.json").read_text())
    config["model_cfg"]["text_cfg"]["hf_model_name"] = str(tmp_path)
    (tmp_path / "open_clip_config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="hf_model_name"):
        CLIPViT(model=model)
