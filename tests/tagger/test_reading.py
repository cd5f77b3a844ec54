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
