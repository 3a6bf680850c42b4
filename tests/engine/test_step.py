import pytest
import torch
from mmengine.hooks import Hook
from mmengine.registry import RUNNERS

from mmpretrain_ipe.apis.configs import load_config

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="graphs need a GPU")
AUGMENTED = {
    "model.precision": "fp32",
    "randomness.deterministic": False,
    "env_cfg.cudnn_benchmark": False,
    "data_preprocessor.augments": [dict(type="BatchCrop"), dict(type="BatchRandomOperation")],
    "data_preprocessor.mixing.cutmix": 0.5,
}


class Losses(Hook):
    def __init__(self):
        self.values = []

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.values.append(outputs["loss"])


@pytest.fixture
def train(digits_config, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    def run(name, options):
        config = load_config(
            digits_config, None, tmp_path / name, tiny.options | AUGMENTED | options
        )
        runner = RUNNERS.build(config)
        runner.register_hook(losses := Losses())
        runner.train()
        return runner, torch.stack(losses.values)

    return run


@pytest.mark.parametrize(
    "optimizer",
    [
        dict(type="MuonSGD", lr=0.01, muon_lr=0.005),
        dict(type="SGD", lr=0.01, momentum=0.9, nesterov=True, weight_decay=5e-4),
        dict(type="AdamW", lr=1e-4, eps=1e-3, weight_decay=0.01),
    ],
    ids=lambda optimizer: optimizer["type"],
)
def test_the_graph_gives_the_losses_and_weights_of_eager_steps(train, optimizer):
    options = {"optim_wrapper.optimizer": dict(optimizer, _delete_=True)}
    graphed, graph_losses = train("graph", options)
    eager, eager_losses = train("eager", options | {"train_cfg.cuda_graph": False})
    assert graphed.train_loop.step.graph is not None
    torch.testing.assert_close(graph_losses, eager_losses, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(
        graphed.model.state_dict(), eager.model.state_dict(), atol=1e-3, rtol=1e-3
    )


def test_a_step_that_waits_for_the_gpu_runs_eagerly_and_says_so_once(train, capfd):
    runner, losses = train("clipped", {"optim_wrapper.clip_grad": dict(max_norm=1.0)})
    assert runner.train_loop.step.graph is None and losses.isfinite().all()
    assert capfd.readouterr().out.count("runs eagerly") == 1
