"""The default model's rows: where they come from, and what their missing labels imply."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

from comity.tagger.normalise import normalise
from comity.training.examples import Example, Floats, read_examples, targets_of

LABELS = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate", "sexual")
MODELS = Path(__file__).parents[1]

# A toxic row that is silent on these seldom has them. Left unknown, nothing would hold them down.
GUESSES = {"toxic": 0.2, "severe_toxic": 0.03, "threat": 0.02, "sexual": 0.02}
GUESS_WEIGHT = 0.3
# The fine labels that can earn a sanction are rare, so each counts for more than its share.
LABEL_WEIGHTS = np.array([1.0, 0.25, 0.25, 0.5, 0.4, 0.6, 0.35], np.float32)

WORD_LABELS = {
    "rude": {"toxic": 0.85, "insult": 0.7, "obscene": 0, "identity_hate": 0},
    "foul": {"toxic": 0.8, "obscene": 1, "identity_hate": 0},
    "slur": {"toxic": 0.9, "identity_hate": 0.8},
}
SENTENCES_PER_WORD = 3


def read_corpus(data: Path) -> list[Example]:
    """The train and dev rows, normalised. No training text is also a test's or a suite's."""
    public = [
        *read_examples(sorted(data.glob("toxicity/*.jsonl.gz"))),
        *_named("benign", read_examples(sorted(data.glob("benign/*.jsonl.gz")))),
    ]
    written = _named("written", read_examples(sorted(MODELS.glob("written/*.jsonl"))))
    written += list(_word_rows(public + written))
    suites = read_examples(data.glob("suites/*.jsonl.gz"))
    tests = {_letters(row.text) for row in public + suites if row.split == "test"}
    return [
        replace(row, text=normalise(row.text))
        for row in public + written
        if row.split == "dev" or (row.split == "train" and _letters(row.text) not in tests)
    ]


def listed_words() -> Iterator[tuple[str, str, str]]:
    """The language, kind and spelling of each word in the list of abusive ones."""
    lists = tomllib.loads((MODELS / "abusive-words.toml").read_text(encoding="utf-8"))
    for lang, kinds in lists.items():
        for kind, words in kinds.items():
            yield from ((lang, kind, word) for word in words.split(", "))


def family(row: Example) -> str:
    """The source without its language, such as `mlma` or `written`."""
    return row.source.split(".")[0]


def is_toxic(row: Example) -> bool:
    return row.labels.get("toxic", 0) >= 0.5


def known_targets(rows: Sequence[Example]) -> Floats:
    """The labels, given or implied: what nobody found toxic has none of the others."""
    targets = targets_of(rows, LABELS)
    targets[np.isnan(targets) & (targets[:, :1] == 0)] = 0
    return targets


def weighted_targets(rows: Sequence[Example]) -> tuple[Floats, Floats]:
    targets = known_targets(rows)
    guesses = np.array([GUESSES.get(label, np.nan) for label in LABELS], np.float32)
    weights = np.where(np.isnan(targets), GUESS_WEIGHT * ~np.isnan(guesses), 1) * LABEL_WEIGHTS
    weights[[not row.labels for row in rows]] = 0
    return np.nan_to_num(np.where(np.isnan(targets), guesses, targets)), weights.astype(np.float32)


def _word_rows(rows: Iterable[Example]) -> Iterator[Example]:
    """Each listed word, dropped into harmless sentences of its language, and alone."""
    harmless: dict[tuple[str, bool], list[str]] = {}
    for row in rows:
        plain = not any(row.labels.values()) and len(row.text) < 80
        if row.split == "train" and plain and family(row) in ("benign", "written"):
            harmless.setdefault((row.lang, family(row) == "written"), []).append(row.text)
    random = Random(0)
    for lang, kind, word in listed_words():
        pools = [harmless[key] for key in ((lang, True), (lang, False)) if key in harmless]
        # Alone, a short word in Latin letters may be another language's innocent one.
        texts = [] if word.isascii() and len(word) < 6 else [word]
        for turn in range(SENTENCES_PER_WORD):
            parts = random.choice(pools[turn % len(pools)]).split()
            parts.insert(random.choice([0, len(parts) // 2, len(parts)]), word)
            texts.append(("" if lang in ("ja", "zh") else " ").join(parts))
        for text in texts:
            yield Example(text, WORD_LABELS[kind], split="train", lang=lang, source=f"words.{lang}")


def _named(name: str, rows: Iterable[Example]) -> list[Example]:
    return [replace(row, source=f"{name}.{row.lang}") for row in rows]


def _letters(text: str) -> str:
    return re.sub(r"[\s.,!?'’。！？]+", "", text.casefold())
