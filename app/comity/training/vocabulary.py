"""Reshapes a SentencePiece vocabulary for moderation: caseless, smaller, and knowing abuse.

XLM-R spends most of its size on word embeddings, yet cuts nearly every slur into letters.
"""

import json
import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from comity.training.batches import Tokens
from comity.training.encoder import Encoder

WORD_START = "▁"
SPECIAL_PIECES = 4  # <s>, <pad>, </s> and <unk> come first, and keep their ids.
MAJOR_SCRIPTS = {
    *("LATIN", "CYRILLIC", "ARABIC", "DEVANAGARI", "CJK", "HANGUL", "HIRAGANA", "KATAKANA"),
    *("GREEK", "HEBREW", "THAI", "BENGALI"),
}


def fold_case(encoder: Encoder) -> None:
    """Makes the tokenizer lower-case its input. A piece becomes the blend of its cased forms."""
    spec = _spec(encoder)
    pieces = spec["model"]["vocab"]
    ids: dict[str, int] = {}
    targets = torch.tensor([ids.setdefault(piece.lower(), len(ids)) for piece, _ in pieces])
    shares = torch.tensor([score for _, score in pieces]).exp()
    totals = torch.zeros(len(ids)).index_add(0, targets, shares)
    words = encoder.words.detach().cpu()[: len(pieces)] * (shares / totals[targets])[:, None]
    spec["normalizer"] = {
        "type": "Sequence",
        "normalizers": [spec["normalizer"], {"type": "Lowercase"}],
    }
    folded = torch.zeros(len(ids), encoder.width).index_add(0, targets, words)
    _replace(encoder, spec, list(zip(ids, totals.log().tolist(), strict=True)), folded)


def prune(encoder: Encoder, texts: Sequence[Tokens], languages: Sequence[str], size: int) -> None:
    """Keeps every character, then the pieces likeliest in general or in one of the languages."""
    spec = _spec(encoder)
    pieces = spec["model"]["vocab"]
    worth = np.array([math.exp(score) * _script_weight(piece) for piece, score in pieces])
    by_language: dict[str, list[int]] = defaultdict(list)
    for text, language in zip(texts, languages, strict=True):
        by_language[language].extend(text)
    for tokens in by_language.values():
        # A small sample says little about its rare words, so it counts as a larger one.
        frequency = np.bincount(tokens, minlength=len(pieces)) / max(len(tokens), 100_000)
        worth += frequency / len(by_language)
    worth[[len(piece) == 1 for piece, _ in pieces]] = np.inf
    worth[:SPECIAL_PIECES] = np.inf
    kept = np.sort(np.argsort(-worth, kind="stable")[:size]).tolist()
    _replace(encoder, spec, [pieces[at] for at in kept], encoder.words[kept])


def telling_runs(
    encoder: Encoder,
    texts: Sequence[Tokens],
    positive: Sequence[bool],
    groups: Sequence[str],
    most: int,
) -> list[Tokens]:
    """The runs of pieces that best mark the positive texts of their group."""
    names = [piece for piece, _ in _spec(encoder)["model"]["vocab"]]
    sizes = Counter(groups)
    positives = Counter(group for group, flag in zip(groups, positive, strict=True) if flag)
    letters = [_is_letters(name.removeprefix(WORD_START)) for name in names]
    seen: Counter[tuple[int, ...]] = Counter()
    for text, flag in zip(texts, positive, strict=True):
        if flag:
            seen.update(set(_runs(text, names, letters)))
    # For each run, how many positive texts chance would give it, and the variance of that.
    expected = {run: [0.0, 0.0] for run, count in seen.items() if count >= 3}
    for text, group in zip(texts, groups, strict=True):
        rate = positives[group] / sizes[group]
        for run in expected.keys() & set(_runs(text, names, letters)):
            expected[run][0] += rate
            expected[run][1] += rate * (1 - rate)

    def surprise(run: tuple[int, ...]) -> float:
        mean, variance = expected[run]
        return (seen[run] - mean) / math.sqrt(variance + 0.1) if seen[run] > 1.5 * mean else 0.0

    def is_phrase(run: Tokens) -> bool:
        letters = "".join(names[part] for part in run)
        return sum(unicodedata.name(letter, "").startswith("CJK") for letter in letters) > 3

    ranked = sorted(expected, key=lambda run: (-surprise(run), run))[:most]
    return [run for run in ranked if surprise(run) > 1.6 and not is_phrase(run)]


def word_runs(encoder: Encoder, words: Sequence[str]) -> list[Tokens]:
    """The run of pieces that spells each word. Those with a space or an unknown are left out."""
    runs: list[Tokens] = []
    for word in words:
        spelled = encoder.tokenizer.encode(word, add_special_tokens=False)
        if " " not in word and min(spelled.ids) >= SPECIAL_PIECES:
            unspaced = is_syllabic(word[0]) and spelled.tokens[0] == WORD_START
            runs.append(spelled.ids[unspaced:])
    return runs


def join_runs(encoder: Encoder, runs: Sequence[Tokens]) -> dict[int, Tokens]:
    """Makes each run a piece of its own. Returns the parts of each new piece."""
    spec = _spec(encoder)
    pieces = spec["model"]["vocab"]
    known = {piece for piece, _ in pieces}
    added: dict[int, Tokens] = {}
    for run in runs:
        name = "".join(pieces[part][0] for part in run)
        if name not in known:
            known.add(name)
            added[len(pieces)] = run
            # Only a little likelier than its parts, so that it seldom cuts into another word.
            pieces.append((name, sum(pieces[part][1] for part in run) + 0.2 * len(run) ** 2))
    words = encoder.words.detach()
    joined = [words[list(run)].sum(0, keepdim=True) / len(run) ** 0.75 for run in added.values()]
    _replace(encoder, spec, pieces, torch.cat([words, *joined]))
    return added


def is_syllabic(character: str) -> bool:
    """Whether it is Chinese, Japanese or Korean, where two or three characters make a word."""
    return unicodedata.east_asian_width(character) == "W"


def _runs(text: Tokens, names: list[str], letters: list[bool]) -> Iterator[tuple[int, ...]]:
    """Every two to four pieces in a row that are letters of one word."""
    for start in range(len(text)):
        if letters[text[start]]:
            for end in range(start + 1, min(start + 4, len(text))):
                if not letters[text[end]] or names[text[end]].startswith(WORD_START):
                    break
                yield tuple(text[start : end + 1])


def _is_letters(piece: str) -> bool:
    return all(unicodedata.category(character)[0] in "LM" for character in piece)


def _script_weight(piece: str) -> float:
    script = unicodedata.name(piece[-1], "?").replace("-", " ").split()[0]
    return 1.0 if script in MAJOR_SCRIPTS else 0.1


def _spec(encoder: Encoder) -> Any:
    encoder.tokenizer.no_truncation()
    return json.loads(encoder.tokenizer.to_str())


def _replace(
    encoder: Encoder, spec: Any, pieces: list[tuple[str, float]], words: torch.Tensor
) -> None:
    spec["model"]["vocab"] = [(piece, round(score, 3)) for piece, score in pieces]
    spec["added_tokens"] = [token for token in spec["added_tokens"] if token["id"] < SPECIAL_PIECES]
    encoder.replace_vocabulary(Tokenizer.from_str(json.dumps(spec)), words.to(encoder.words.device))
