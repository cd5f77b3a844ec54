"""How abusive each piece of the vocabulary is, which guides what the encoder trains on."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_matrix, hstack, identity
from sklearn.feature_extraction.text import TfidfVectorizer

from comity.training.batches import Tokens
from comity.training.encoder import Encoder
from comity.training.linear import fit_within_groups
from comity.training.vocabulary import WORD_START, is_syllabic


class Lexicon:
    def __init__(
        self,
        encoder: Encoder,
        texts: Sequence[Tokens],
        positive: Sequence[bool],
        groups: Sequence[str],
        weights: Sequence[float],
    ) -> None:
        pieces = len(encoder.words)
        present = [sorted(set(text)) for text in texts]
        starts = np.cumsum([0, *map(len, present)])
        values = np.concatenate([np.full(len(text), len(text) ** -0.25) for text in present])
        bags = csr_matrix((values, np.concatenate(present), starts), (len(texts), pieces))
        # Pieces that share letters share evidence, so a stem speaks for all of its forms.
        names = [encoder.tokenizer.id_to_token(at) for at in range(pieces)]
        spelling = TfidfVectorizer(analyzer=_stems, min_df=2, use_idf=False).fit_transform(names)
        traits = hstack([0.7 * identity(pieces), 0.8 * spelling]).tocsr()
        self.evidence = traits @ fit_within_groups(bags @ traits, positive, groups, weights)
        """Each piece's log-odds of marking a positive text."""
        self.suspicion = bags @ self.evidence
        """Each given text's log-odds, without its group's share."""

    def prime(self, encoder: Encoder, strength: float) -> None:
        """Moves each piece's embedding towards the worst words', as far as its evidence goes."""
        words = encoder.words.data
        evidence = torch.tensor(self.evidence).to(words)
        worst = evidence.topk(min(300, len(words) // 10)).indices
        direction = words[worst].mean(0) - words.mean(0)
        step = strength * words.norm(dim=1).mean() * direction / direction.norm()
        words.addr_(evidence.clamp(-1, 5), step)

    def crop(self, text: Tokens, window: int) -> Tokens:
        """The most suspicious window of a long text, which is the one that decides its score."""
        if len(text) <= window:
            return text
        first, *body, last = text
        sums = np.convolve(self.evidence[body].clip(0) ** 2, np.ones(window - 2), "valid")
        start = int(sums.argmax())
        return [first, *body[start : start + window - 2], last]


def _stems(piece: str) -> list[str]:
    sizes = (1, 2) if is_syllabic(piece[-1]) else (3, 4, 5)
    piece = piece.removeprefix(WORD_START) if sizes == (1, 2) else piece
    return [piece[at : at + size] for size in sizes for at in range(len(piece) - size + 1)]
