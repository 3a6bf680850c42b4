"""Workarounds for the OpenMMLab stack and other libraries, each with its cause."""

import atexit
import logging
import sys
import warnings
from collections.abc import Callable
from datetime import timedelta
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from wrapt import register_post_import_hook, wrap_function_wrapper

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.files import CONFIGS

_AVX2_FLOATS = 8
_LONGEST_POLL_SECONDS = 2**31 // 1000


def plug_in(components: str) -> None:
    """Adjust MMEngine and MMPretrain as soon as they are imported, by us or by anyone.

    Args:
        components: The module whose import registers our components.
    """
    register_post_import_hook(_find_packages_without_pkg_resources, "mmengine")
    for module in ("mmengine.utils.dl_utils.misc", "mmcv.utils.ext_loader"):
        register_post_import_hook(_find_mmcv_ops_without_find_loader, module)
    register_post_import_hook(_find_our_configs, "mmengine")
    register_post_import_hook(_import_optimizers_without_transformers, "mmengine")
    register_post_import_hook(_honour_runner_type, "mmengine.runner")
    register_post_import_hook(lambda _: _extend_mmpretrain(components), "mmpretrain")
    register_post_import_hook(_limit_hub_timeouts, "huggingface_hub.constants")


def _extend_mmpretrain(components: str) -> None:
    from mmengine.registry import Registry

    # mmcv-lite warns that it lacks a compiled operator, which no classifier uses.
    warnings.filterwarnings("ignore", message="Fail to import ``MultiScaleDeformableAttention")
    # MMEngine wraps models with this argument, which torch has deprecated.
    warnings.filterwarnings("ignore", message="`broadcast_buffers` is deprecated")
    # MMEngine forks its workers, and warns if anything has used Python 3.14's default before.
    warnings.filterwarnings("ignore", message="Multi-processing start method `fork` .*`forkserver`")
    # With pycocotools present, mmpretrain.models imports BLIP, which transformers 5 breaks.
    import_module("mmpretrain.utils.dependency").WITH_MULTIMODAL = False  # type: ignore[attr-defined]
    # A registry imports its locations at the first look-up, but has no public way to add one.
    for registry in vars(import_module("mmpretrain.registry")).values():
        if (
            isinstance(registry, Registry)
            and registry.scope == "mmpretrain"
            and registry._locations
        ):
            registry._locations = [*registry._locations, components]
            registry._imported = False
    runners = import_module("mmpretrain.registry").RUNNERS
    runners._locations, runners._imported = [components], False
    _allow_upstream_checkpoints()
    import_module("mmpretrain.apis").ModelHub.register_model_index(
        CONFIGS.parent / "model-index.yml"
    )


def _honour_runner_type(module: ModuleType) -> None:
    # Tools such as confusion_matrix.py call Runner.from_cfg, which ignores a config's runner_type.
    def from_cfg(build: Any, runner: type, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        config = args[0] if args else options["cfg"]
        if runner is module.Runner and config.get("runner_type") == "mmpretrain.IPERunner":
            return import_module("mmengine.registry").RUNNERS.build(config)
        return build(*args, **options)

    wrap_function_wrapper(module, "Runner.from_cfg", from_cfg)


def _find_packages_without_pkg_resources(_: ModuleType) -> None:
    # Bases such as "mmpretrain::..." are found through pkg_resources, which setuptools has dropped.
    def installed_path(package: str) -> str:
        spec = find_spec(package)
        if spec is None or spec.origin is None:
            raise UserError(f"a config inherits from {package}, which is not installed.")
        return str(Path(spec.origin).parent)

    config: Any = import_module("mmengine.config.config")
    config.get_installed_path = installed_path
    config.is_installed = lambda package: find_spec(package) is not None


def _find_mmcv_ops_without_find_loader(module: Any) -> None:
    # Python 3.14 dropped pkgutil.find_loader, whose result these modules only compare with None.
    module.pkgutil = SimpleNamespace(find_loader=find_spec)


def _find_our_configs(_: ModuleType) -> None:
    # MMEngine takes bases such as "package::..." only from OpenMMLab's own packages.
    config = import_module("mmengine.config").Config
    find_others = config._get_cfg_path

    def find(base: str, heir: str) -> tuple[str, str | None]:
        package, _, name = base.partition("::")
        if package != __package__:
            return find_others(base, heir)
        return str(CONFIGS / f"{name.removesuffix('.py')}.py"), None

    config._get_cfg_path = staticmethod(find)


def _import_optimizers_without_transformers(_: ModuleType) -> None:
    # mmengine.optim spends seconds on importing transformers, only to register its Adafactor.
    if {"transformers", "mmengine.optim"} & sys.modules.keys() or not find_spec("transformers"):
        return
    sys.modules["transformers"] = None  # type: ignore[assignment]
    try:
        optimizers = import_module("mmengine.optim").OPTIMIZERS
    finally:
        del sys.modules["transformers"]

    def adafactor(params: Any, **options: Any) -> Any:
        return import_module("transformers").Adafactor(params, **options)

    optimizers.register_module("Adafactor", module=adafactor)


def _limit_hub_timeouts(constants: ModuleType) -> None:
    # Behind a mirror these may be set to years. httpcore2 hands them to epoll, which overflows.
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, name, min(getattr(constants, name), _LONGEST_POLL_SECONDS))


def _allow_upstream_checkpoints() -> None:
    # MMEngine pickles its log history into checkpoints, which torch's safe loader rejects.
    import numpy as np
    import torch
    from mmengine.logging import HistoryBuffer

    from mmpretrain_ipe.fileio.pickles import REBUILD_ARRAY, REBUILD_SCALAR

    def history_statistic(owner: object, name: str) -> Callable[..., Any]:
        if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
            raise TypeError(f"a checkpoint may not look up {name}")
        return getattr(HistoryBuffer, name)

    dtypes = [type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")]
    allowed: list[Any] = [HistoryBuffer, np.ndarray, np.dtype, REBUILD_ARRAY, REBUILD_SCALAR]
    torch.serialization.add_safe_globals(
        [*allowed, *dtypes, (history_statistic, "builtins.getattr")]
    )


def breaks_cpu_bf16(layer: Any, inputs: Any) -> bool:
    """oneDNN's bf16 weight gradient is garbage for a strided kernel on a map one pixel wide."""
    return min(inputs.shape[2:]) == 1 and max(layer.stride) > 1 and max(layer.kernel_size) > 1


def avoid_channels_last_crash(model: Any) -> None:
    """Keep strided 1x1 convolutions of under 8 input channels in the ordinary memory layout.

    In channels-last, oneDNN's AVX2 kernel for their backward pass corrupts the heap. torch picks
    that layout if either the weight or the input has it.
    """
    import torch

    for layer in model.modules():
        pointwise = isinstance(layer, torch.nn.Conv2d) and layer.kernel_size == (1, 1)
        if pointwise and max(layer.stride) > 1 and layer.in_channels < _AVX2_FLOATS:
            layer.to(memory_format=torch.contiguous_format)
            layer.register_forward_pre_hook(_in_ordinary_layout)


def _in_ordinary_layout(_layer: Any, inputs: tuple[Any]) -> Any:
    import torch

    # contiguous() would leave the channels-last strides on a map of one pixel.
    return inputs[0].clone(memory_format=torch.contiguous_format)


def adjust_logger(logger: logging.Logger) -> None:
    """MMEngine warns about its own file client, and writes its log in the locale's code page."""
    unhelpful = ('"FileClient" will', '"HardDiskBackend" is')
    logger.addFilter(lambda record: not str(record.msg).startswith(unhelpful))
    for handler in logger.handlers:
        if isinstance(handler, logging.FileHandler) and handler.stream is not None:
            handler.stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def join_cpu_group(launcher: str, seconds: float | None) -> None:
    """Start the process group on CPUs, where MMEngine would fail in ``cuda.set_device``."""
    import torch.distributed as dist

    if launcher != "pytorch":
        raise UserError(f"the {launcher} launcher needs GPUs. On CPUs, use tools/dist_train.sh.")
    if not dist.is_initialized():
        dist.init_process_group("gloo", timeout=timedelta(seconds=seconds) if seconds else None)
        atexit.register(dist.destroy_process_group)
