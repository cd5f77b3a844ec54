"""ONNX Runtime sessions, set up for each device."""

import ctypes
import sys
from pathlib import Path

import onnxruntime as ort

from comity.errors import ComityError

_CUDA = "CUDAExecutionProvider"
_ONLY_FATAL = 4


class NoCudaError(ComityError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"cannot use cuda: {cause}")


def open_on_cpu(graph: Path | bytes) -> ort.InferenceSession:
    options = _options()
    # Without VNNI, x86 saturates on signed weights. This makes them unsigned there, and only there.
    options.add_session_config_entry("session.x64quantprecision", "1")
    # The fused kernel is slower on a CPU than Add and LayerNormalization.
    return _open(graph, options, "CPUExecutionProvider", disabled=["SkipLayerNormFusion"])


def open_on_cuda(graph: Path) -> ort.InferenceSession:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise NoCudaError("this machine has no NVIDIA driver") from None
    if _CUDA not in ort.get_available_providers():
        raise NoCudaError("the installed ONNX Runtime is built for CPUs only")
    ort.preload_dlls()
    try:
        session = _open(graph, _options(), _CUDA, disabled=[])
    except ComityError as error:
        raise NoCudaError(str(error)) from None
    # When CUDA's libraries are missing, ONNX Runtime quietly gives a CPU session.
    if _CUDA not in session.get_providers():
        raise NoCudaError("its libraries did not load; install comity[cuda]")
    return session


def _options() -> ort.SessionOptions:
    options = ort.SessionOptions()
    # Cores work on separate batches, so ONNX Runtime has no threads of its own to spin or wait.
    options.intra_op_num_threads = 1
    # It would keep a memory plan for every shape it meets, without limit.
    options.enable_mem_pattern = False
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
