from tokenizers import Tokenizer, models, pre_tokenizers, processors

from comity.tagger.folder import window_for
from comity.tagger.reading import Reader
from tests.tiny_model import keyword_tokenizer


def reader():
    tokenizer = keyword_tokenizer()
    tokenizer.add_special_tokens(["[SEP]"])
    return Reader(tokenizer, window_for(tokenizer, 32))


def test_a_typed_special_token_is_only_text():
    (tokens,) = reader().read(["a [SEP] b"]).tokens
    assert keyword_tokenizer().token_to_id("[SEP]") not in tokens


def test_repeated_padding_adds_no_windows():
    assert len(reader().read(["so very silly " * 4_000]).tokens) <= 4


def test_a_unigram_vocabulary_yields_no_typed_special_token_and_spans_stay_true():
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in [*specials, "a", "b"]], 3))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(specials)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    unigram = Reader(tokenizer, window_for(tokenizer, 32))
    text = "<s>ab</s> <pad> ba"
    assert unigram.read([text, "</s>"]).tokens == [[4, 5, 5, 4]]
    assert text[slice(*unigram.locate(text, (2, 4)))] == "ba"
