"""A BERT or XLM-R encoder with its tokenizer, run on batches that have no padding."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, Self

import torch
import transformers
from tokenizers import Tokenizer
from torch import nn
from torch.nn import functional

from comity.errors import ComityError
from comity.tagger.encoder import check_supported
from comity.training.batches import Packed, Tokens, pack, plan_batches
from comity.training.progress import track

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
INFERENCE_BUDGET = 2048 if DEVICE.type == "cpu" else 65536


def fast_precision() -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    on_gpu = DEVICE.type == "cuda"
    native = torch.cuda.is_bf16_supported() if on_gpu else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=native)


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Calls a transformers `Auto...` loader on a folder or a name on the Hugging Face Hub."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise ComityError(f"cannot load the encoder {name}: {str(error).splitlines()[0]}") from None


def load_config(name: str) -> Any:
    config = load_pretrained(transformers.AutoConfig, name)
    check_supported(config.to_dict())
    return config


class Encoder(nn.Module):
    """transformers holds the weights, and this class runs them: packed, and with no dropout."""

    def __init__(self, model: Any, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.model = model
        self.tokenizer = tokenizer
        tokenizer.no_padding()
        config = model.config
        self.width: int = config.hidden_size
        self.first_position: int = 0 if config.model_type == "bert" else config.pad_token_id + 1

    @classmethod
    def load(cls, name: str, layers: int | None = None) -> Self:
        """Loads an encoder, or only its first `layers` layers."""
        config = load_config(name)
        if layers and layers > config.num_hidden_layers:
            raise ComityError(f"{name} has only {config.num_hidden_layers} layers")
        config.num_hidden_layers = layers or config.num_hidden_layers
        model = load_pretrained(
            transformers.AutoModel, name, config=config, add_pooling_layer=False, dtype="float32"
        )
        tokenizer = load_pretrained(transformers.AutoTokenizer, name).backend_tokenizer
        return cls(model, tokenizer).to(DEVICE)

    @property
    def depth(self) -> int:
        return len(self.model.encoder.layer)

    @property
    def longest(self) -> int:
        return int(self.model.config.max_position_embeddings) - self.first_position

    @property
    def words(self) -> nn.Parameter:
        table: nn.Parameter = self.model.embeddings.word_embeddings.weight
        return table

    def keep_layers(self, depth: int) -> None:
        del self.model.encoder.layer[depth:]
        self.model.config.num_hidden_layers = depth

    def replace_vocabulary(self, tokenizer: Tokenizer, words: torch.Tensor) -> None:
        self.tokenizer = tokenizer
        self.model.embeddings.word_embeddings = nn.Embedding(
            len(words), self.width, _weight=words.detach()
        )
        self.model.config.vocab_size = len(words)

    def tokenise(self, texts: Sequence[str], window: int) -> list[Tokens]:
        """Each text's first `window` tokens, the special ones included."""
        self.tokenizer.enable_truncation(min(window, self.longest))
        tokens: list[Tokens] = []
        for start in range(0, len(texts), 4096):  # An Encoding is far larger than its ids.
            encodings = self.tokenizer.encode_batch_fast(list(texts[start : start + 4096]))
            tokens += [encoding.ids for encoding in encodings]
        return tokens

    def states(self, batch: Packed) -> Iterator[torch.Tensor]:
        """The (tokens, width) state at each depth, computed lazily. Depth 0 is the embeddings."""
        embeddings = self.model.embeddings
        state = embeddings.LayerNorm(
            functional.embedding(batch.ids, self.words, sparse=True)
            + embeddings.position_embeddings(batch.positions + self.first_position)
            + embeddings.token_type_embeddings.weight[0]
        )
        yield state
        for layer in self.model.encoder.layer:
            merge, output = layer.attention.output, layer.output
            attended = merge.dense(self._attend(layer.attention.self, state, batch))
            state = merge.LayerNorm(attended + state.to(attended.dtype))
            state = output.LayerNorm(output.dense(layer.intermediate(state)) + state)
            yield state

    def pooled(self, batch: Packed, depths: Sequence[int]) -> torch.Tensor:
        """Each text's mean state at the given rising depths, as (texts, depths, width)."""
        states = enumerate(islice(self.states(batch), depths[-1] + 1))
        return torch.stack([batch.mean(state) for depth, state in states if depth in depths], 1)

    def embed(self, texts: Sequence[Tokens]) -> torch.Tensor:
        return infer(lambda batch: self.pooled(batch, [self.depth])[:, 0], texts)

    def _attend(self, attention: Any, state: torch.Tensor, batch: Packed) -> torch.Tensor:
        projections = [part(state) for part in (attention.query, attention.key, attention.value)]
        heads = self.model.config.num_attention_heads
        attended = []
        for group in zip(*map(batch.groups, projections), strict=True):
            query, key, value = (
                part.unflatten(2, (heads, -1)).transpose(1, 2).contiguous() for part in group
            )
            # Spelled out, because PyTorch's fused kernel is four times slower in a CPU's bfloat16.
            focus = (query @ key.transpose(2, 3) * query.shape[-1] ** -0.5).softmax(-1)
            attended.append((focus @ value).transpose(1, 2).flatten(2).flatten(0, 1))
        return torch.cat(attended)


def infer(function: Callable[[Packed], torch.Tensor], texts: Sequence[Tokens]) -> torch.Tensor:
    """The function's row for each text, in the order given, on the CPU."""
    batches = plan_batches(texts, INFERENCE_BUDGET)
    with torch.no_grad(), fast_precision():
        results = [
            function(pack([texts[index] for index in batch], DEVICE)).float().cpu()
            for batch in track(batches, "Reading")
        ]
    return torch.cat(results)[
        torch.tensor([index for batch in batches for index in batch]).argsort()
    ]
