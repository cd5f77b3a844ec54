"""Write a model folder around finished graphs, so that it is either whole or untouched."""

import gzip
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import ValidationError
from tokenizers import Tokenizer

from comity.errors import ComityError
from comity.tagger.manifest import (
    MANIFEST,
    NGRAMS,
    TOKENIZER,
    Activation,
    Manifest,
    Reference,
    Stage,
    Window,
    checksum,
    first_fault,
)
from comity.tagger.network import Network
from comity.tagger.reading import Reader
from comity.tagger.tagger import score_in_full

DEFAULT_THRESHOLD = 0.5
MIN_WINDOW_TOKENS = 16


def sample_texts() -> list[str]:
    """Return varied, model-written chat, harmless and not, for calibration and as references."""
    return Path(__file__).with_name("sample_texts.txt").read_text(encoding="utf-8").splitlines()


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` if the block succeeds."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".draft-") as name:
            yield Path(name)
            for stale in [*folder.glob("cpu-*.onnx"), *folder.glob(NGRAMS)]:
                stale.unlink()
            for file in sorted(Path(name).iterdir(), key=lambda file: file.name == MANIFEST):
                file.chmod(0o644)  # onnx keeps weights private, and a worker is another user.
                file.replace(folder / file.name)
    except OSError as error:
        raise ComityError(f"cannot write the model to {folder}: {error.strerror}") from None


def serving_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    """Return a copy that neither cuts nor pads, since windows and batches do that."""
    copy: Tokenizer = Tokenizer.from_str(tokenizer.to_str())
    copy.no_truncation()
    copy.no_padding()
    return copy


def window_for(tokenizer: Tokenizer, tokens: int, cut_tokens: int | None = None) -> Window:
    cut_tokens = min(tokens, cut_tokens or tokens)
    if cut_tokens < MIN_WINDOW_TOKENS:
        raise ComityError(f"a window needs at least {MIN_WINDOW_TOKENS} tokens")
    sample = tokenizer.encode("a")
    text = [place for place, sequence in enumerate(sample.sequence_ids) if sequence is not None]
    return Window(
        tokens=tokens,
        cut_tokens=cut_tokens,
        overlap=cut_tokens // 4,
        prefix=sample.ids[: text[0]],
        suffix=sample.ids[text[-1] + 1 :],
        padding=tokenizer.token_to_id("<pad>") or tokenizer.token_to_id("[PAD]") or 0,
    )


def finish(
    draft: Path,
    *,
    name: str,
    labels: Sequence[str],
    activation: Activation,
    thresholds: Mapping[str, float] | None,
    tokenizer: Tokenizer,
    window: Window,
    cpu: Sequence[Stage],
    cuda: Stage,
    texts: Sequence[str],
) -> Manifest:
    """Add the tokenizer and the manifest to the graphs in `draft`. References come from `texts`."""
    (draft / TOKENIZER).write_bytes(gzip.compress(tokenizer.to_str().encode(), mtime=0))
    try:
        manifest = Manifest(
            format=3,
            name=name,
            labels=tuple(labels),
            activation=activation,
            thresholds=dict.fromkeys(labels, DEFAULT_THRESHOLD) | dict(thresholds or {}),
            window=window,
            cpu=tuple(cpu),
            cuda=cuda,
            checksums={file.name: checksum(file) for file in sorted(draft.iterdir())},
            references=(Reference(text="", scores=(0,) * len(labels)),),
        )
    except ValidationError as error:
        raise ComityError(f"cannot make the model: {first_fault(error)}") from None
    references = _references(draft, manifest, texts)
    manifest = manifest.model_copy(update={"references": references})
    (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return manifest


def _references(draft: Path, manifest: Manifest, texts: Sequence[str]) -> tuple[Reference, ...]:
    """Choose the lowest and highest scorers: they differ most, and rounding moves them least."""
    network = Network(draft, manifest, "cpu", threads=1, floor=0)
    try:
        scores = score_in_full(Reader.from_folder(draft, manifest), network, texts)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise ComityError(f"the model does not run: {cause}") from None
    if np.isnan(scores).any():
        raise ComityError("the model gives NaN for ordinary text")
    ranked = np.argsort(scores.max(axis=1), kind="stable").tolist()
    chosen = ranked[-4:] if manifest.activation == "softmax" else ranked[:2] + ranked[-2:]
    return tuple(
        Reference(text=texts[row], scores=tuple(round(x, 4) for x in scores[row].tolist()))
        for row in dict.fromkeys(chosen)
    )
