"""What one stage of training reads: how much of each source, in what forms."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from comity.tagger.normalise import normalise
from comity.training.batches import Tokens
from comity.training.encoder import Encoder
from comity.training.examples import Example
from comity.training.lexicon import Lexicon
from comity.training.noise import roughen, scramble
from comity.training.vocabulary import fold_case, join_runs, prune, telling_runs, word_runs
from models.recipe.corpus import family, is_toxic, listed_words

WINDOW = 64
LONGEST = 256
PIECES = 94_000
NEW_PIECES = 10_000
# A joined piece is often taken apart again, so that a word's other spellings are learnt too.
SPLIT_CHANCE = 0.2
SUSPECT_BENIGN_SHARE = 0.005

# Passes over each source's toxic rows and its others, in the whole of training. They even out
# languages and classes, and favour what is short and like chat.
PASSES = {
    "banpl": (0.6, 0.6),
    "beep": (1.4, 1.6),
    "benign": (0, 0.35),
    "civil_spans": (0.35, 0),
    "cold": (0.55, 0.55),
    "convabuse": (3, 2),
    "curse": (1.5, 1.2),
    "davidson": (0.17, 1),
    "edos": (0.9, 0.3),
    "gahd": (1.5, 1.5),
    "germeval18": (2.5, 1.2),
    "hatemoji_build": (2, 2),
    "inspection": (3, 2),
    "jigsaw_lower": (0.4, 0.2),
    "jigsaw_multi": (3, 0.6),
    "jigsaw_raw": (1, 0.35),
    "mlma": (1, 2),
    "openai_mod": (1, 0.4),
    "paradetox": (0.35, 0.35),
    "ro_offense": (0.6, 0.9),
    "surge": (2, 2),
    "toldbr": (1.4, 0.7),
    "toxifrench": (3, 3),
    "wiki_context": (2, 0.25),
    "words": (1.4, 0),
    "written": (4, 4),
}
BURIED_ROWS = 6_000


@dataclass
class Mixture:
    rows: Sequence[Example]
    lengths: Sequence[int]
    lexicon: Lexicon
    parts: Mapping[int, Tokens]

    @classmethod
    def prepare(cls, encoder: Encoder, rows: Sequence[Example]) -> "Mixture":
        """Reshapes the encoder's vocabulary for these rows."""
        texts = [row.text[: 3 * LONGEST] for row in rows]
        languages = [row.lang for row in rows]
        toxic = [is_toxic(row) for row in rows]
        fold_case(encoder)
        prune(encoder, encoder.tokenise(texts[::2], LONGEST), languages[::2], PIECES)
        tokens = encoder.tokenise(texts, LONGEST)
        runs = telling_runs(encoder, tokens, toxic, languages, NEW_PIECES)
        runs += word_runs(encoder, [normalise(word) for _, _, word in listed_words()])
        parts = join_runs(encoder, runs)
        tokens = encoder.tokenise(texts, LONGEST)
        weights = [3 if family(row) in ("written", "words") else 1 for row in rows]
        # As a group of their own, listed words would all be explained by the group.
        groups = [row.source.replace("words.", "written.") for row in rows]
        lexicon = Lexicon(encoder, tokens, toxic, groups, weights)
        return cls(rows, [len(text) for text in tokens], lexicon, parts)

    def draw(self, share: float, random: Random) -> list[Example]:
        """That share of the whole training's rows."""
        drawn = [self.rows[index] for index in self._sample(share, random)]
        return drawn + buried(drawn, round(share * BURIED_ROWS), random)

    def benign(self) -> list[Example]:
        """The benign rows, most toxic-looking first, without those that probably are toxic."""
        benign = [index for index, row in enumerate(self.rows) if family(row) == "benign"]
        benign.sort(key=lambda index: -self.lexicon.suspicion[index])
        return [self.rows[index] for index in benign[round(SUSPECT_BENIGN_SHARE * len(benign)) :]]

    def nonsense(self, count: int, random: Random) -> list[Example]:
        """Rare pieces occur mostly in slurs, so without these a strange language looks abusive."""
        benign = [row for row in self.rows if family(row) == "benign" and len(row.text) < 50]
        others = [row for row in benign if row.lang != "en"]
        return [replace(r, text=scramble(r.text, random)) for r in random.sample(others, count)]

    def tokenise(self, encoder: Encoder, rows: Sequence[Example], random: Random) -> list[Tokens]:
        def respell(text: Tokens) -> Tokens:
            if random.random() > SPLIT_CHANCE:
                return text
            return [part for token in text for part in self.parts.get(token, [token])]

        texts = encoder.tokenise([roughen(row.text, random) for row in rows], LONGEST)
        return [self.lexicon.crop(respell(text), WINDOW) for text in texts]

    def _sample(self, share: float, random: Random) -> Iterator[int]:
        pools = defaultdict(list)
        for index, row in enumerate(self.rows):
            pools[row.source, is_toxic(row)].append(index)
        for (_, toxic), pool in pools.items():
            name = family(self.rows[pool[0]])
            suspicion = self.lexicon.suspicion[pool]
            appeal = np.minimum(np.array([self.lengths[index] for index in pool]), WINDOW) ** -0.5
            if name == "benign":  # Nobody read these, and a few are insults.
                appeal *= suspicion <= np.quantile(suspicion, 1 - SUSPECT_BENIGN_SHARE)
            elif not toxic:  # A harmless row teaches most when it looks toxic.
                appeal *= 0.5 + suspicion.argsort().argsort() / len(pool)
            whole, part = divmod(share * PASSES[name][not toxic], 1)
            for index, chance in zip(pool, part * appeal / appeal.mean(), strict=True):
                yield from [index] * (int(whole) + (random.random() < chance))


def buried(rows: Sequence[Example], count: int, random: Random) -> list[Example]:
    """Written rows among benign sentences, which mean pooling would otherwise dilute."""
    filler = defaultdict(list)
    for row in rows:
        if family(row) == "benign":
            filler[row.lang].append(row.text)
    cores = [row for row in rows if family(row) == "written" and row.lang in filler]
    padded = []
    for core in random.sample(cores, min(count, len(cores))):
        sentences = random.choices(filler[core.lang], k=random.randint(1, 4))
        # Early enough that it is inside the window, wherever the crop falls.
        sentences.insert(random.randint(0, min(3, len(sentences))), core.text)
        padded.append(replace(core, text=" ".join(sentences)))
    return padded
