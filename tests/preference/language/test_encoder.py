import os
import socket
import subprocess
import sys

import pytest
import torch

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.preference.language.encoder import embed, load_encoder


def test_embeddings_are_unit_vectors_that_follow_meaning():
    car, automobile, banana = vectors = embed(["car", "automobile", "banana"])
    assert torch.allclose(vectors.norm(dim=1), torch.ones(3), atol=1e-5)
    assert car @ automobile > car @ banana + 0.2
    assert embed([]).shape == (0, len(car))


def test_a_cached_encoder_loads_offline_and_in_silence(monkeypatch, capfd):
    embed(["fills the cache"])
    capfd.readouterr()
    calls = []
    monkeypatch.setattr("huggingface_hub.model_info", lambda *args, **_: calls.append(args))
    monkeypatch.setattr(socket.socket, "connect", lambda *args: calls.append(args))
    state = torch.get_rng_state()
    load_encoder()
    assert calls == []
    assert capfd.readouterr() == ("", "")
    assert torch.equal(state, torch.get_rng_state())


def test_a_failed_download_is_one_line(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no route\nand more detail")

    monkeypatch.setattr("huggingface_hub.model_info", unreachable)
    with pytest.raises(UserError, match=r"^cannot download .*not/cached: no route\. [^\n]*$"):
        load_encoder("not/cached")


def test_a_cache_without_its_tokenizer_is_downloaded_again(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no route")

    for name in ("model.safetensors", "config.json", "modules.json", "1_Pooling/config.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: str(tmp_path))
    monkeypatch.setattr("huggingface_hub.model_info", unreachable)
    with pytest.raises(UserError, match="cannot download"):
        load_encoder("half/cached")


def test_a_folder_with_no_encoder_is_one_line(tmp_path):
    with pytest.raises(UserError, match=r"^cannot load the sentence encoder [^\n]*$"):
        load_encoder(str(tmp_path))


def test_scenario_readings_need_neither_torch_nor_the_encoder(tmp_path):
    script = (
        "import sys; from mmpretrain_ipe.preference import language;"
        "print(len(language.scenario_readings()), language.is_canonical(),"
        " {'torch', 'sentence_transformers'} & set(sys.modules))"
    )
    environment = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "11 True set()\n"
