"""Labelled rows from a user's files, and the arrays that training makes of them."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from comity.errors import ComityError
from comity.files import read_rows

Floats = NDArray[np.float32]

SPLITS = ("train", "dev", "test")
TEXT_FIELDS = ("text", "comment_text")
CHOICE_FIELDS = ("labels", "intents", "label", "intent")
OTHER_FIELDS = ("id", "weight", "lang", "split", "functionality", "en")
ONE_DEV_ROW_IN = 10
_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_UNKNOWN = ("", "none", "null", "nan", "na", "n/a")
_DECIMAL_COMMA = re.compile(r"^([01]),(?=\d+$)")


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    labels: Mapping[str, float] = field(default_factory=dict)
    complete: bool = False
    """Whether an absent label is 0, as in a list of intents. Otherwise it is unknown."""
    weight: float = 1.0
    split: str | None = None
    lang: str = ""
    source: str = ""
    functionality: str = ""
    english: str = ""
    """The same text in English, in a parallel corpus."""


def read_examples(paths: Iterable[Path], *, labelled: bool = True) -> list[Example]:
    return [example for path in paths for example in _read_file(path, labelled)]


def read_texts(paths: Iterable[Path]) -> list[str]:
    """The distinct texts that may be trained on, whatever their labels."""
    texts = [example.text for example in in_split(read_examples(paths, labelled=False), "train")]
    return list(dict.fromkeys(texts))


def in_split(examples: Iterable[Example], split: str) -> list[Example]:
    """The rows marked as `split`, and those that are not marked."""
    chosen = [example for example in examples if example.split in (split, None)]
    if not chosen:
        raise ComityError(f"there are no {split} rows")
    return chosen


def train_and_dev(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Where no row is marked `dev`, a tenth is set aside by text, so that repeats stay together."""
    labelled = [example for example in examples if example.labels or example.complete]
    if not labelled:
        raise ComityError("no row has a label: give `labels`, `label`, or a 0 to 1 column a label")
    train = in_split(labelled, "train")
    if dev := [example for example in labelled if example.split == "dev"]:
        return train, dev
    dev = [example for example in train if falls_in_dev(example.text)]
    if not 0 < len(dev) < len(train):
        raise ComityError("there are too few rows to set some aside: add more, or mark some `dev`")
    return [example for example in train if not falls_in_dev(example.text)], dev


def label_names(examples: Iterable[Example]) -> list[str]:
    return list(dict.fromkeys(label for example in examples for label in example.labels))


def targets_of(examples: Sequence[Example], labels: Sequence[str]) -> Floats:
    """A (rows, labels) array, with NaN where a label is unknown."""
    rows = [
        [example.labels.get(label, 0 if example.complete else math.nan) for label in labels]
        for example in examples
    ]
    return np.array(rows, np.float32).reshape(-1, len(labels))


def merge_labels(examples: Sequence[Example], mapping: Path) -> list[Example]:
    """Replaces fine labels by coarse ones, from a JSON file of `{"coarse": ["fine", ...]}`."""
    try:
        groups = orjson.loads(mapping.read_bytes())
    except (OSError, orjson.JSONDecodeError) as error:
        raise ComityError(f"cannot read {mapping}: {error}") from None
    if not isinstance(groups, dict) or not all(map(_is_names, groups.values())):
        raise ComityError(f'{mapping} must look like {{"coarse": ["fine", "finer"]}}')
    fine = {name for names in groups.values() for name in names}
    if missing := sorted(fine - set(label_names(examples))):
        raise ComityError(f"{mapping} names labels that no row has: {', '.join(missing)}")

    def merge(example: Example) -> Example:
        labels = {name: value for name, value in example.labels.items() if name not in fine}
        for coarse, names in groups.items():
            known = [example.labels[name] for name in names if name in example.labels]
            # One positive settles it, but a negative needs all of the fine labels.
            if known and (max(known) >= 0.5 or len(known) == len(names)):
                labels[coarse] = max(*known, labels.get(coarse, 0))
        return replace(example, labels=labels)

    return [merge(example) for example in examples]


def falls_in_dev(text: str) -> bool:
    return zlib.crc32(text.encode(errors="replace")) % ONE_DEV_ROW_IN == 0


def _read_file(path: Path, labelled: bool) -> Iterator[Example]:
    source = path.name.removesuffix(".gz").rsplit(".", 1)[0]
    rows = list(read_rows(path, required=(), optional=TEXT_FIELDS + CHOICE_FIELDS + OTHER_FIELDS))
    columns = _label_columns(row.fields for row in rows if not row.error) if labelled else None
    for row in rows:
        try:
            if row.error:
                raise ValueError(row.error)
            yield _example(row.fields, source, columns)
        except ValueError as error:
            raise ComityError(f"{path}: line {row.line} {error}") from None


def _label_columns(rows: Iterable[Mapping[str, Any]]) -> set[str]:
    """Mostly numbers make a label with a mistyped cell, and mostly words a column of notes."""
    balance: Counter[str] = Counter()
    for fields in rows:
        for name, value in _cells(fields).items():
            balance[name] += -1 if math.isnan(_number(value)) else 1
    return {name for name, surplus in balance.items() if surplus >= 0}


def _example(fields: Mapping[str, Any], source: str, columns: set[str] | None) -> Example:
    text = next((fields[name] for name in TEXT_FIELDS if name in fields), None)
    if not isinstance(text, str):
        raise ValueError("has no `text`")
    split = fields.get("split") or None
    if split is not None and split not in SPLITS:
        raise ValueError("has a `split` that is not train, dev or test")
    weight = 1.0 if fields.get("weight") in (None, "") else _number(fields["weight"])
    if not 0 <= weight < math.inf:
        raise ValueError("has a `weight` that is not a number from 0 up")
    labels, complete = ({}, False) if columns is None else _labels(fields, columns)
    lang, kind, english = (str(fields.get(name) or "") for name in ("lang", "functionality", "en"))
    return Example(text, labels, complete, weight, split, lang, source, kind, english)


def _labels(fields: Mapping[str, Any], columns: set[str]) -> tuple[dict[str, float], bool]:
    match next((fields[name] for name in CHOICE_FIELDS if name in fields), None):
        case dict(shares):
            return _shares(shares), False
        case "":
            return {}, False
        case str() | int() as name:
            return {str(name): 1.0}, True
        case list(names) if _is_names(names):
            return dict.fromkeys(names, 1.0), True
        case None:
            return _shares(
                {name: v for name, v in _cells(fields).items() if name in columns}
            ), False
    raise ValueError("has labels that are not a name, a list of names, or names with numbers")


def _cells(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The filled cells that could be labels, in a row that gives its labels no other way."""
    if any(fields.get(name) is not None for name in CHOICE_FIELDS):
        return {}
    return {
        name: value
        for name, value in fields.items()
        if name not in TEXT_FIELDS + OTHER_FIELDS
        and not name.endswith(("_id", "_at"))
        and str(value).strip().lower() not in _UNKNOWN
    }


def _shares(values: Mapping[str, Any]) -> dict[str, float]:
    shares = {name: _number(value) for name, value in values.items() if value is not None}
    for name, share in shares.items():
        if not (0 <= share <= 1 or share == -1):
            raise ValueError(f"has a value for `{name}` that is not a number from 0 to 1")
    return {name: share for name, share in shares.items() if share != -1}  # Kaggle's "unscored"


def _number(value: Any) -> float:
    spelt = str(value).strip().lower()
    try:
        return float(_WORDS.get(spelt, _DECIMAL_COMMA.sub(r"\1.", spelt)))
    except ValueError:
        return math.nan


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)
