"""Find a classifier's files, on disk or on the Hugging Face Hub."""

from dataclasses import dataclass
from pathlib import Path

from comity.errors import ComityError

CHECKPOINT = "model.safetensors"
# In order of preference. Pickled checkpoints are left out, since loading one can run its code.
_WEIGHTS = (CHECKPOINT, "model.onnx", "onnx/model.onnx")
_SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json", "vocab.txt")


@dataclass(frozen=True)
class Source:
    name: str
    folder: Path
    """Holds the configuration and the tokenizer."""
    weights: Path


def find_source(name_or_path: str) -> Source:
    path = Path(name_or_path).expanduser().absolute()
    if path.is_file():
        beside = (path.parent / "config.json").is_file()
        folder = path.parent if beside or path.parent.name != "onnx" else path.parents[1]
        return Source(folder.name, folder, path)
    for weights in _WEIGHTS:
        folder = path if path.is_dir() else _download(name_or_path, weights)
        if (folder / weights).is_file():
            return Source(path.resolve().name, folder, folder / weights)
    raise ComityError(f"{name_or_path} has none of {', '.join(_WEIGHTS)}")


def _download(name: str, weights: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        # The star takes in an ONNX graph's external data.
        return Path(snapshot_download(name, allow_patterns=[*_SETTINGS, f"{weights}*"]))
    except Exception as error:  # Its errors, and its HTTP client's, share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise ComityError(
            f"{name} is not a folder, and cannot be fetched from the Hugging Face Hub: {cause}"
        ) from None
