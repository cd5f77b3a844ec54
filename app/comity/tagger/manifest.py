"""What a model folder says about itself, in `manifest.json`."""

import hashlib
from collections.abc import Sequence
from operator import not_
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from comity.errors import ComityError

MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.json.gz"
WEIGHTS = "weights.bin"
NGRAMS = "ngrams.npz"

Activation = Literal["sigmoid", "softmax"]
Probability = Annotated[float, Field(ge=0, le=1)]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Window(_Part):
    """How much the model reads at once, counting the special tokens around it."""

    tokens: int
    """A text that fits is read whole."""
    cut_tokens: int | None = None
    """A longer text is cut into windows of this size, by default `tokens`."""
    overlap: Annotated[int, Field(ge=0)]
    prefix: tuple[int, ...]
    suffix: tuple[int, ...]
    padding: int

    @property
    def specials(self) -> int:
        return len(self.prefix) + len(self.suffix)

    @property
    def text_per_cut(self) -> int:
        return min(self.cut_tokens or self.tokens, self.tokens) - self.specials

    @model_validator(mode="after")
    def _moves_forward(self) -> Self:
        if self.overlap >= self.text_per_cut:
            raise ValueError("the overlap must be shorter than the window")
        return self


class Stage(_Part):
    """A graph that ends in scores. A window with all of them under `exit_below` stops there."""

    graph: FileName
    exit_below: Probability = 0
    # These are left out when unused, so that a folder of an older format keeps its version.
    label_exit_below: Annotated[dict[str, Probability], Field(exclude_if=not_)] = {}
    """Limits of their own, for some labels."""
    overflow_free: Annotated[bool, Field(exclude_if=not_)] = False
    """Whether its int8 weights are safe as they are on a CPU that adds products in 16 bits."""

    def limits(self, labels: Sequence[str]) -> list[float]:
        return [self.label_exit_below.get(label, self.exit_below) for label in labels]


class Reference(_Part):
    """A text with the scores that it had when the model was made."""

    text: str
    scores: tuple[Probability, ...]


class Manifest(_Part):
    format: Literal[1, 2, 3] = 1
    """2 adds `overflow_free`, and may have n-grams. 3 adds `label_exit_below`."""
    name: str
    labels: Annotated[tuple[str, ...], Field(min_length=1)]
    activation: Activation
    thresholds: dict[str, Probability]
    window: Window
    cpu: Annotated[tuple[Stage, ...], Field(min_length=1)]
    cuda: Stage
    checksums: dict[FileName, str]
    references: Annotated[tuple[Reference, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if sorted(self.labels) != sorted(self.thresholds):
            raise ValueError("labels must be distinct, each with a threshold")
        if any(len(reference.scores) != len(self.labels) for reference in self.references):
            raise ValueError("each reference needs a score for each label")
        if unknown := {name for one in self.cpu for name in one.label_exit_below} - {*self.labels}:
            raise ValueError(f"an exit has a limit for {min(unknown)}, which is not a label")
        needed = {TOKENIZER, self.cuda.graph, *(stage.graph for stage in self.cpu)}
        if missing := needed - self.checksums.keys():
            raise ValueError(f"{min(missing)} has no checksum")
        return self

    @property
    def version(self) -> str:
        """Changes with any weight, threshold or setting."""
        return f"{self.name}-{hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:8]}"


def default_folder() -> Path:
    package = Path(__file__).parents[1]
    installed = package / "default_model"
    return installed if installed.is_dir() else package.parents[1] / "models" / "default"


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest(folder: Path) -> Manifest:
    """Return the folder's manifest, having checked every file against it."""
    if not (folder / MANIFEST).is_file():
        raise ComityError(
            f"{folder} is not a model folder: it has no {MANIFEST}. "
            "Make one with `comity model import`."
        )
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        damaged = [
            name for name, digest in manifest.checksums.items() if checksum(folder / name) != digest
        ]
    except ValidationError as error:
        raise ComityError(f"{folder / MANIFEST} is not valid: {first_fault(error)}") from None
    except OSError as error:
        raise ComityError(f"cannot read {error.filename}: {error.strerror}") from None
    if damaged:
        raise ComityError(f"{folder / damaged[0]} does not match its checksum; copy it again")
    return manifest


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    cause = fault["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, fault['loc']))}: {cause}" if fault["loc"] else cause
