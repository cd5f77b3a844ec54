import pytest

from tests.training.rows import FOREIGN, WORDS


@pytest.fixture(scope="session", params=["bert", "xlm-roberta"])
def any_base(request, tmp_path_factory):
    return _build_base(tmp_path_factory.mktemp("base"), request.param)


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return _build_base(tmp_path_factory.mktemp("base"), "bert")


def _build_base(folder, kind):
    """An untrained masked-word model with a SentencePiece-like tokenizer."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    torch.set_num_threads(1)
    torch.manual_seed(0)
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [(name, 0.0) for name in special]
    pieces += [(f"▁{word}", -5.0) for word in [*WORDS, *FOREIGN.values(), "Cat", "London"]]
    pieces += [(letter, -9.0) for letter in "▁abcdefghijklmnopqrstuvwxyz"] + [("<mask>", 0.0)]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=3))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    roles = ["bos_token", "pad_token", "eos_token", "unk_token", "mask_token"]
    names = dict(zip(roles, [*special, "<mask>"], strict=True))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names).save_pretrained(
        folder
    )
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(pieces),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=80,
        pad_token_id=1,
    )
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    return str(folder)
