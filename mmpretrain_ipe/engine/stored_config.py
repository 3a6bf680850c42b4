"""Building from a stranger's config without running any code that it names."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.registry import Registry

from mmpretrain_ipe.errors import UserError

# These hand their arguments to ``trust_remote_code``, or unpickle a file that an argument names.
_UNSAFE_MODULES = tuple(
    f"mmpretrain.models.{name}"
    for name in (
        "classifiers.hugging_face",
        "heads.vqa_head",
        "multimodal",
        "retrievers",
        "selfsup",
        "utils.huggingface",
    )
)
# A file backend's arguments can add a folder to ``sys.path`` and import from it, or reach a server.
_FILE_BACKENDS = ("backend_args", "file_client_args")
_LOCK = threading.RLock()


@contextmanager
def only_registered(path: str | Path) -> Iterator[None]:
    """Keep this thread's registry look-ups to safe, registered components.

    MMEngine imports any name that it does not know. Checking each ``type`` beforehand is not
    enough, as components look up other arguments too, such as ``norm_layer`` and ``padding_mode``.
    """
    with _LOCK:
        look_up, thread = Registry.get, threading.get_ident()

        def guarded(registry: Registry, key: str) -> Any:
            if threading.get_ident() != thread:
                return look_up(registry, key)
            component = _find(registry, str(key).removeprefix("mmpretrain."))
            if component is None:
                raise _unknown(key, path)
            if component.__module__.startswith(_UNSAFE_MODULES):
                raise UserError(
                    f"{path} names {key}, whose arguments can run code, so it is not opened. "
                    "Train with another component."
                )
            return component

        Registry.get = guarded
        try:
            yield
        finally:
            Registry.get = look_up


def check_plain(config: Any, path: str | Path) -> None:
    """Refuse what gets past a look-up: MMEngine imports a ``_scope_`` and calls a callable type."""
    if isinstance(config, Mapping):
        if config.get("_scope_", "mmpretrain") != "mmpretrain":
            raise _unknown(config["_scope_"], path)
        if callable(config.get("type")):
            raise _unknown(config["type"], path)
        config = list(config.values())
    if isinstance(config, list | tuple):
        for item in config:
            check_plain(item, path)


def without_file_backend(step: Mapping[str, Any]) -> dict[str, Any]:
    """A pipeline's step that reads local files only."""
    return {key: value for key, value in step.items() if key not in _FILE_BACKENDS}


def _find(registry: Registry | None, name: str) -> Any:
    if registry is None:
        return None
    registry.import_from_location()
    return registry.module_dict.get(name) or _find(registry.parent, name)


def _unknown(name: object, path: str | Path) -> UserError:
    return UserError(
        f"{path} names {name}, which is not a registered component. If it is your own, import its "
        "module first: the commands take --import FILE.py."
    )
