"""What the machine at hand is good at."""

import ctypes
import platform

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def default_device() -> torch.device:
    """The current GPU if there is one, otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def native_bf16(device: torch.device | str) -> bool:
    """Whether the device computes in bfloat16 itself. Emulating it is slower than float32."""
    kind = torch.device(device).type
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return kind == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_onednn(device: torch.device) -> bool:
    """Whether the device is a CPU for which oneDNN has fast kernels, and oneDNN is switched on."""
    onednn = torch.backends.mkldnn
    tuned = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and tuned and onednn.is_available() and bool(onednn.enabled)


def device_name() -> str:
    """The default device in words, for logs and benchmarks."""
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    threads = torch.get_num_threads()
    return f"CPU ({threads} thread{'s' * (threads > 1)}{', bf16' if native_bf16('cpu') else ''})"


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors. Fetching them anew from the kernel is a tenth of a step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
