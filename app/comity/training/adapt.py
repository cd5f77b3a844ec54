"""Continues an encoder's masked-word training on a platform's own text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
import transformers
from torch.nn import functional

from comity.errors import ComityError
from comity.tagger.normalise import normalise
from comity.training.batches import Packed, Tokens
from comity.training.encoder import DEVICE, Encoder, infer, load_config, load_pretrained
from comity.training.examples import falls_in_dev
from comity.training.optimise import Schedule, checkpoint_in, optimise
from comity.training.progress import say

MASKED_SHARE = 0.15
MOST_HELD_OUT = 2_000


class MaskedModel:
    def __init__(self, base: str) -> None:
        self.whole, loading = load_pretrained(
            transformers.AutoModelForMaskedLM,
            base,
            config=load_config(base),
            dtype="float32",
            output_loading_info=True,
        )
        if loading["missing_keys"]:
            say(f"{base} has no trained head for masked words, which inflates its first perplexity")
        self.tokenizer = load_pretrained(transformers.AutoTokenizer, base)
        if self.tokenizer.mask_token_id is None:
            raise ComityError(f"the tokenizer of {base} has no mask token")
        self.whole.to(DEVICE)
        self.encoder = Encoder(self.whole.base_model, self.tokenizer.backend_tokenizer)
        self.head = self.whole.cls if hasattr(self.whole, "cls") else self.whole.lm_head
        self.special = torch.tensor(self.tokenizer.all_special_ids, device=DEVICE)

    def losses(self, batch: Packed) -> torch.Tensor:
        """Masks at random. For each token: its loss, whether it was guessed, whether it was hid."""
        chance, fate = torch.rand(2, len(batch.ids), device=DEVICE)
        hidden = (chance < MASKED_SHARE) & ~torch.isin(batch.ids, self.special)
        # As in BERT, a tenth stay and a tenth are swapped, since real text has no mask token.
        swapped = torch.where(fate < 0.1, batch.ids, torch.randint_like(batch.ids, self.pieces))
        ids = torch.where(fate < 0.2, swapped, self.tokenizer.mask_token_id)
        *_, state = self.encoder.states(replace(batch, ids=torch.where(hidden, ids, batch.ids)))
        logits, truth = self.head(state[hidden]).float(), batch.ids[hidden]
        loss = functional.cross_entropy(logits, truth, reduction="none")
        results = torch.stack([loss, logits.argmax(1) == truth, torch.ones_like(loss)], 1)
        return results.new_zeros(len(batch.ids), 3).index_put((hidden,), results)

    @property
    def pieces(self) -> int:
        return len(self.encoder.words)

    def gap(self, texts: Sequence[Tokens], words: int) -> dict[str, object]:
        """How foreign the texts are to the tokenizer and the model. The masks never vary."""
        torch.manual_seed(0)
        by_text = infer(lambda b: torch.cat([g.sum(1) for g in b.groups(self.losses(b))]), texts)
        loss, guessed, hidden = by_text.sum(0).tolist()
        tokens = [token for text in texts for token in text[1:-1]]
        return {
            "pieces_per_word": len(tokens) / words,
            "unknown_share": tokens.count(self.tokenizer.unk_token_id) / max(len(tokens), 1),
            "perplexity": math.exp(loss / max(hidden, 1)),
            "masked_accuracy": guessed / max(hidden, 1),
        }


def adapt(
    base: str, out: Path, texts: Sequence[str], schedule: Schedule, window: int
) -> Iterator[dict[str, object]]:
    """Yields the gap on held-out texts before training, and again after it."""
    plain = [text for text in map(normalise, texts) if text.strip()]
    held = [text for text in plain if falls_in_dev(text)][:MOST_HELD_OUT]
    if not 0 < len(held) < len(plain):
        raise ComityError("there are too few texts to set some aside: add more")
    torch.manual_seed(schedule.seed)
    model = MaskedModel(base)
    held_tokens = model.encoder.tokenise(held, window)
    words = sum(len(model.tokenizer.decode(text[1:-1]).split()) or 1 for text in held_tokens)
    yield {"model": "base", **model.gap(held_tokens, words)}

    tokens = model.encoder.tokenise(sorted(set(plain) - set(held)), window)

    def loss(batch: Packed, _: list[int]) -> torch.Tensor:
        return model.losses(batch)[:, 0].sum()

    with checkpoint_in(out) as checkpoint:
        optimise(model.encoder, model.head, tokens, loss, schedule, checkpoint)
        gap = model.gap(held_tokens, words)
        model.whole.save_pretrained(out)
        model.encoder.tokenizer.no_truncation()
        model.tokenizer.save_pretrained(out)
    yield {"model": "adapted", **gap}
