"""Reading a pickle of tensors and arrays without running anything from it."""

import pickle
from collections import OrderedDict
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

# numpy's pickles call these two, which have no public name.
REBUILD_ARRAY, REBUILD_SCALAR = np.zeros(0).__reduce__()[0], np.float64(0).__reduce__()[0]
_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
_COUNT_BYTES = 8


class DataUnpickler(pickle.Unpickler):
    """Builds tensors, arrays and plain data. Anything else in a pickle could run code."""

    def find_class(self, module: str, name: str) -> Any:
        if (key := f"{module.partition('.')[0]}.{name}") not in _ALLOWED:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, which is not plain data")
        return _ALLOWED[key]


class _StorageUnpickler(DataUnpickler):
    def persistent_load(self, pid: Any) -> torch.dtype:
        """torch describes a storage by a tuple, whose second entry is its type."""
        return pid[1]


def in_old_torch_format(path: Path) -> bool:
    """Whether a file is what ``torch.save`` wrote before it wrote zip archives."""
    start = pickle.dumps(torch.serialization.MAGIC_NUMBER, torch.serialization.DEFAULT_PROTOCOL)
    with path.open("rb") as file:
        return file.read(len(start)) == start


def _storage(content: bytes) -> Tensor:
    """A pickled tensor's values. They are in torch's old format, which it only loads unsafely.

    That format is five pickles, of which the fourth describes the storage, then a count and values.
    """
    file = BytesIO(content)
    _magic, _version, _system, dtype, _keys = (_StorageUnpickler(file).load() for _ in range(5))
    values = bytearray(file.read()[_COUNT_BYTES:])
    return torch.frombuffer(values, dtype=dtype) if values else torch.empty(0, dtype=dtype)


def _tensor(values: Tensor, offset: int, size: Any, stride: Any, *_autograd: Any) -> Tensor:
    return values.as_strided(size, stride, offset)


_ALLOWED = {
    "torch._rebuild_tensor_v2": _tensor,
    "torch._load_from_bytes": _storage,
    **{f"torch.{name}": dtype for name, dtype in _DTYPES.items()},
    "collections.OrderedDict": OrderedDict,
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "numpy._reconstruct": REBUILD_ARRAY,
    "numpy.scalar": REBUILD_SCALAR,
    "_codecs.encode": str.encode,  # How protocol 2, MMEngine's default, writes bytes.
}
