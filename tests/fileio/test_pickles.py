import os
import pickle
from io import BytesIO

import pytest
import torch

from mmpretrain_ipe.fileio.pickles import DataUnpickler


def load(content):
    return DataUnpickler(BytesIO(content)).load()


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "float16", "bfloat16", "int64", "int32", "uint8", "bool"]
)
def test_tensors_and_their_views_come_back_as_they_were(dtype, protocol):
    table = torch.arange(12).view(3, 4).to(getattr(torch, dtype))
    tensors = [table, table[1], table.T[1:, ::2], table[2, 3], table[:0].clone()]
    torch.testing.assert_close(load(pickle.dumps(tensors, protocol)), tensors, rtol=0, atol=0)


def test_a_tensor_cannot_reach_past_its_values():
    rebuild, (storage, _offset, *layout) = torch.zeros(4).__reduce_ex__(2)
    with pytest.raises(RuntimeError, match="out of bounds"):
        load(pickle.dumps(Call(rebuild, storage, 1, *layout)))


def test_nothing_is_run_from_inside_a_storage(tmp_path):
    inner = pickle.dumps(Call(os.mkdir, str(tmp_path / "ran")))
    with pytest.raises(pickle.UnpicklingError, match="not plain data"):
        load(pickle.dumps(Call(torch.storage._load_from_bytes, inner)))
    assert not (tmp_path / "ran").exists()


def test_a_reference_to_outside_data_is_refused():
    with pytest.raises(pickle.UnpicklingError, match="persistent"):
        load(b"Pstorage\n.")
