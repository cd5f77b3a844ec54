"""What one round of training reads: how much of each source, in what forms."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from random import Random

import numpy as np

from comity.tagger.ngrams import Ngrams
from comity.tagger.normalise import normalise
from comity.training.batches import Tokens
from comity.training.classifier import Classifier
from comity.training.encoder import Encoder
from comity.training.examples import Example
from comity.training.lexicon import Lexicon
from comity.training.linear import fit_ngrams
from comity.training.noise import roughen, scramble
from comity.training.vocabulary import fold_case, join_runs, prune, telling_runs, word_runs
from models.recipe.corpus import family, is_toxic, listed_words

WINDOW = 128
LONGEST = 256
PIECES = 94_000
NEW_PIECES = 10_000
# A joined piece is often taken apart again, so that a word's other spellings are learnt too.
SPLIT_CHANCE = 0.2
SUSPECT_BENIGN_SHARE = 0.005

# Passes over each source's toxic rows and its others. They even out languages and classes, and
# favour what is short and like chat.
PASSES = {
    "banpl": (0.6, 0.6),
    "beep": (1.2, 1.4),
    "benign": (0, 0.45),
    "civil_spans": (0.25, 0),
    "cold": (0.7, 0.7),
    "convabuse": (1.5, 1),
    "curse": (1, 1),
    "davidson": (0.15, 0.8),
    "edos": (0.7, 0.25),
    "gahd": (1.5, 1.2),
    "germeval18": (1.8, 1),
    "hatemoji_build": (1.5, 1.5),
    "inspection": (1, 1),
    "jigsaw_lower": (0.5, 0.25),
    "jigsaw_multi": (1.8, 0.8),
    "jigsaw_raw": (1, 0.4),
    "mlma": (1, 1.8),
    "openai_mod": (1, 0.4),
    "paradetox": (0.4, 0.4),
    "ro_offense": (0.6, 0.9),
    "surge": (1.5, 1.5),
    "toldbr": (1.3, 0.7),
    "toxifrench": (2, 2),
    "wiki_context": (1.5, 0.2),
    "words": (0.8, 0),
}
BURIED_ROWS = 3_500
NONSENSE_ROWS = 1_000
SEARCHED_ROWS = 20_000
# The very worst of them are left out: nobody read these rows, and a few are insults or threats.
FALSE_ALARMS = slice(40, 1_500)
NGRAM_ROW_WEIGHT = 2.5


def reshape_vocabulary(encoder: Encoder, rows: Sequence[Example]) -> dict[int, Tokens]:
    """Returns the parts of each piece that it adds."""
    texts, languages = [row.text[: 3 * LONGEST] for row in rows], [row.lang for row in rows]
    fold_case(encoder)
    prune(encoder, encoder.tokenise(texts[::2], LONGEST), languages[::2], PIECES)
    tokens = encoder.tokenise(texts, LONGEST)
    runs = telling_runs(encoder, tokens, [is_toxic(row) for row in rows], languages, NEW_PIECES)
    runs += word_runs(encoder, [normalise(word) for _, _, word in listed_words()])
    return join_runs(encoder, runs)


class Mixture:
    def __init__(
        self, encoder: Encoder, rows: Sequence[Example], parts: Mapping[int, Tokens]
    ) -> None:
        self._rows, self._parts = rows, parts
        self._tokens = encoder.tokenise([row.text[: 3 * LONGEST] for row in rows], LONGEST)
        weights = [3 if family(row) in ("written", "words") else 1 for row in rows]
        toxic = [is_toxic(row) for row in rows]
        self.lexicon = Lexicon(encoder, self._tokens, toxic, [*map(_group, rows)], weights)

    def draw(self, public: float, written: float, benign: float, random: Random) -> list[Example]:
        passes = {name: (public * toxic, public * rest) for name, (toxic, rest) in PASSES.items()}
        passes |= {"written": (written, written), "benign": (0, benign * passes["benign"][1])}
        indexes = self._sample(passes, random)
        drawn = [self._rows[index] for index in indexes]
        return drawn + buried(drawn, BURIED_ROWS, random) + _nonsense(drawn, random)

    def false_alarms(self, classifier: Classifier, random: Random) -> list[Example]:
        benign = [at for at, row in enumerate(self._rows) if _is_foreign_benign(row)]
        searched = random.sample(benign, SEARCHED_ROWS)
        logits = classifier.logits([self._tokens[at] for at in searched])[:, -1].amax(1)
        return [self._rows[searched[at]] for at in logits.argsort(descending=True)[FALSE_ALARMS]]

    def tokenise(self, encoder: Encoder, rows: Sequence[Example], random: Random) -> list[Tokens]:
        def respell(text: Tokens) -> Tokens:
            if random.random() > SPLIT_CHANCE:
                return text
            return [part for token in text for part in self._parts.get(token, [token])]

        texts = encoder.tokenise([roughen(row.text, random) for row in rows], LONGEST)
        return [self.lexicon.crop(respell(text), WINDOW) for text in texts]

    def fit_ngrams(self, encoder: Encoder) -> Ngrams:
        known = [at for at, row in enumerate(self._rows) if "toxic" in row.labels]
        rows = [self._rows[at] for at in known]
        texts = [self.lexicon.crop(self._tokens[at], WINDOW)[1:-1] for at in known]
        toxic, weights = [is_toxic(row) for row in rows], [NGRAM_ROW_WEIGHT] * len(rows)
        return fit_ngrams(encoder.tokenizer, texts, toxic, [*map(_group, rows)], weights)

    def _sample(self, passes: Mapping[str, tuple[float, float]], random: Random) -> Iterator[int]:
        pools = defaultdict(list)
        for index, row in enumerate(self._rows):
            pools[row.source, is_toxic(row)].append(index)
        for (_, toxic), pool in pools.items():
            name = family(self._rows[pool[0]])
            suspicion = self.lexicon.suspicion[pool]
            appeal = np.minimum([len(self._tokens[index]) for index in pool], WINDOW) ** -0.5
            if name == "benign":  # Nobody read these, and a few are insults.
                appeal *= suspicion <= np.quantile(suspicion, 1 - SUSPECT_BENIGN_SHARE)
            if not toxic:  # A harmless row teaches most when it looks toxic.
                appeal *= 0.5 + suspicion.argsort().argsort() / len(pool)
            whole, part = divmod(passes[name][not toxic], 1)
            for index, chance in zip(pool, part * appeal / appeal.mean(), strict=True):
                yield from [index] * (int(whole) + (random.random() < chance))


def buried(rows: Sequence[Example], count: int, random: Random, most: int = 9) -> list[Example]:
    """Written rows among up to `most` harmless sentences, which must not dilute them."""
    filler = defaultdict(list)
    for row in rows:
        plain = not any(row.labels.values()) and len(row.text) < 70
        if plain and family(row) in ("benign", "written"):
            filler[row.lang].append(row.text)
    cores = [row for row in rows if family(row) == "written" and row.lang in filler]
    padded = []
    for core in random.sample(cores, min(count, len(cores))):
        # Now and then from only two sentences, as someone who pads a message would do it.
        pool = random.choices(filler[core.lang], k=2 if random.random() < 0.2 else 40)
        sentences = random.choices(pool, k=random.randint(1, most))
        sentences.insert(random.randint(0, len(sentences)), core.text)
        padded.append(replace(core, text=" ".join(sentences)))
    return padded


def crossed(rows: Sequence[Example], count: int, random: Random) -> list[Example]:
    """Unlabelled rows for a teacher to score: written ones, with a part swapped for another's."""
    written = [row for row in rows if family(row) == "written"]
    by_language = defaultdict(list)
    for row in written:
        by_language[row.lang].append(row.text)
    mixed = []
    for row in random.choices(written, k=count):
        gap = " " if " " in row.text else ""
        own, other = (
            text.split(gap) if gap else [*text]
            for text in (row.text, random.choice(by_language[row.lang]))
        )
        start, length = random.randrange(len(own)), random.randint(1, max(1, len(own) // 2))
        place = start * len(other) // len(own)
        own[start : start + length] = other[place : place + length]
        mixed.append(replace(row, text=gap.join(own), labels={}))
    return mixed


def _nonsense(rows: Sequence[Example], random: Random) -> list[Example]:
    """Rare pieces occur mostly in slurs, so without these a strange language looks abusive."""
    short = [row for row in rows if _is_foreign_benign(row) and len(row.text) < 50]
    return [replace(r, text=scramble(r.text, random)) for r in random.sample(short, NONSENSE_ROWS)]


def _is_foreign_benign(row: Example) -> bool:
    return family(row) == "benign" and row.lang != "en"


def _group(row: Example) -> str:
    # As a group of their own, listed words would all be explained by the group.
    return row.source.replace("words.", "written.")
