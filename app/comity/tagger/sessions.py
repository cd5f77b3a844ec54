"""ONNX Runtime sessions, set up for each device."""

import ctypes
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime as ort

from comity.errors import ComityError

_CUDA = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"
_ONLY_FATAL = 4
# The graph y = MatMulInteger(a: uint8, b: int8), ready made because onnx is slow to import.
_PROBE = bytes.fromhex(
    "080a3a420a180a01610a0162120179220d4d61744d756c496e7465676572120570726f62655a090a"
    "016112040a0208025a090a016212040a02080362090a017912040a02080642040a001014"
)


class NoCudaError(ComityError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"cannot use cuda: {cause}")


def open_on_cpu(graph: Path, overflow_free: bool = False) -> ort.InferenceSession:
    options = _options()
    if not overflow_free and signed_weights_saturate():
        # This makes the weights unsigned. It would halve the speed of a CPU with VNNI too.
        options.add_session_config_entry("session.x64quantprecision", "1")
    # The fused kernel is slower on a CPU than Add and LayerNormalization.
    return _open(graph, options, _CPU, disabled=["SkipLayerNormFusion"])


def open_on_cuda(graph: Path) -> ort.InferenceSession:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise NoCudaError("this machine has no NVIDIA driver") from None
    if _CUDA not in ort.get_available_providers():
        raise NoCudaError("the installed ONNX Runtime is built for CPUs only")
    with redirect_stdout(sys.stderr):  # It prints what it misses.
        ort.preload_dlls()
    try:
        session = _open(graph, _options(), _CUDA, disabled=[])
    except ComityError as error:
        raise NoCudaError(str(error)) from None
    # When CUDA's libraries are missing, ONNX Runtime quietly gives a CPU session.
    if _CUDA not in session.get_providers():
        raise NoCudaError("its libraries did not load; install Comity's cuda extra")
    return session


@cache
def signed_weights_saturate() -> bool:
    """On x86 without VNNI, a sum of two int8 products is clipped to 16 bits."""
    inputs, weights = np.full((16, 64), 255, np.uint8), np.full((64, 16), 127, np.int8)
    (sums,) = _open(_PROBE, _options(), _CPU, disabled=[]).run(None, {"a": inputs, "b": weights})
    return bool((sums != 64 * 255 * 127).any())


@cache
def _share_one_arena() -> None:
    """An arena for each stage would keep too much, and malloc keeps faulting its pages back in."""
    cpu = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(cpu, ort.OrtArenaCfg({}))


def _options() -> ort.SessionOptions:
    options = ort.SessionOptions()
    # Cores work on separate batches, so ONNX Runtime has no threads of its own to spin or wait.
    options.intra_op_num_threads = 1
    # It would keep a memory plan for every shape it meets, without limit.
    options.enable_mem_pattern = False
    _share_one_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    # Its errors can quote token ids.
    options.log_severity_level = _ONLY_FATAL
    return options


def _open(
    graph: Path | bytes, options: ort.SessionOptions, provider: str, disabled: list[str]
) -> ort.InferenceSession:
    try:
        return ort.InferenceSession(
            graph, options, [provider], disabled_optimizers=disabled, enable_fallback=0
        )
    except Exception as error:  # Its errors share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise ComityError(f"ONNX Runtime cannot load the model: {cause}") from None
