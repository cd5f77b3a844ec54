import json

import numpy as np
import onnx
import pytest

from comity import Tagger
from comity.errors import ComityError
from comity.tagger.importing import import_model
from tests.tiny_model import LABELS, THREAT, keyword_graph, keyword_tokenizer

MULTI_LABEL = {"problem_type": "multi_label_classification"}


@pytest.fixture
def export(tmp_path):
    """A ready ONNX export, laid out as on the hub."""
    folder = tmp_path / "keywords"
    (folder / "onnx").mkdir(parents=True)
    onnx.save(keyword_graph(), folder / "onnx/model.onnx")
    keyword_tokenizer().save(str(folder / "tokenizer.json"))
    config = {"id2label": dict(enumerate(LABELS))} | MULTI_LABEL
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def save_classifier(folder, tokenizer, model_type, head="AutoModelForSequenceClassification"):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=66,
        initializer_range=0.2,
        pad_token_id=0,
        num_labels=3,
        **MULTI_LABEL,
    )
    model = getattr(transformers, head).from_config(config).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.1)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return lambda text: model(torch.tensor([tokenizer.encode(text).ids])).logits[0].sigmoid()


@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta"])
def test_an_imported_checkpoint_scores_as_pytorch_does(model_type, tokenizer, texts, tmp_path):
    in_pytorch = save_classifier(tmp_path / "source", tokenizer, model_type)
    import_model(str(tmp_path / "source"), tmp_path / "model")
    tagger = Tagger(tmp_path / "model", device="cpu")
    expected = np.array([in_pytorch(text).numpy() for text in texts])
    error = np.abs(tagger.score(tagger.prepare(texts)).values - expected)
    assert error.mean() < expected.std(axis=0).min() / 10
    assert error.max() < 0.03


def test_an_encoder_with_no_classifier_is_refused(tokenizer, tmp_path):
    save_classifier(tmp_path / "source", tokenizer, "bert", head="AutoModel")
    with pytest.raises(ComityError, match="no classifier"):
        import_model(str(tmp_path / "source"), tmp_path / "model")


@pytest.mark.parametrize("within", ["", "onnx/model.onnx"])
def test_a_ready_onnx_export_is_imported(export, within, tmp_path):
    manifest = import_model(str(export / within), tmp_path / "model")
    assert manifest.name == "keywords"
    assert Tagger(tmp_path / "model").tag([THREAT])[0].labels == ("toxic", "threat")


def test_a_text_is_read_whole_if_it_fits_and_otherwise_cut_small(export, tmp_path, monkeypatch):
    # To the keyword tokenizer, all harmless words are the same one.
    monkeypatch.setattr("comity.tagger.reading.is_repetitive", lambda _: False)
    import_model(str(export), tmp_path / "model")
    fits, longer = ("so " * count + THREAT for count in (509, 510))
    whole, cut = Tagger(tmp_path / "model").tag([fits, longer])
    assert whole.span == (0, len(fits))
    assert len(longer[slice(*cut.span)].split()) <= 30


def test_a_repetitive_text_is_cut_though_it_fits(export, tmp_path):
    import_model(str(export), tmp_path / "model")
    text = "so " * 100 + THREAT
    (tags,) = Tagger(tmp_path / "model").tag([text])
    assert "threat" in tags.labels
    assert len(text[slice(*tags.span)].split()) <= 24


def test_a_plain_vocabulary_serves_as_the_tokenizer(export, tmp_path):
    (export / "tokenizer.json").unlink()
    (export / "vocab.txt").write_text(f"[PAD]\n[UNK]\n[CLS]\n[SEP]\n{THREAT}\n")
    import_model(str(export), tmp_path / "model")
    assert Tagger(tmp_path / "model").tag([THREAT.upper()])[0].labels == ("toxic", "threat")


def test_a_dynamically_quantised_export_is_refused(export, tmp_path):
    model = keyword_graph()
    model.graph.node.append(onnx.helper.make_node("DynamicQuantizeLinear", ["worst"], [*"abc"]))
    onnx.save(model, export / "onnx/model.onnx")
    with pytest.raises(ComityError, match="depend on its batch"):
        import_model(str(export), tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", "{}", "--activation"),
        ("config.json", "[1", "not a JSON object"),
        ("config.json", json.dumps(MULTI_LABEL), "does not run"),
        ("tokenizer.json", "{}", "cannot read the tokenizer"),
        ("onnx/model.onnx", "not a graph", "cannot read"),
        ("model.safetensors", "not weights", "cannot read"),
    ],
)
def test_a_faulty_source_is_named(export, name, content, cause, tmp_path):
    (export / name).write_text(content)
    with pytest.raises(ComityError, match=cause):
        import_model(str(export), tmp_path / "model")
