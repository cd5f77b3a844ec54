import pytest

torch = pytest.importorskip("torch")

from comity.errors import ComityError  # noqa: E402
from comity.training import optimise  # noqa: E402
from comity.training.batches import pack, plan_batches  # noqa: E402
from comity.training.classifier import Classifier  # noqa: E402
from comity.training.encoder import DEVICE, Encoder  # noqa: E402
from comity.training.lexicon import Lexicon  # noqa: E402
from comity.training.vocabulary import fold_case, join_runs, prune, telling_runs  # noqa: E402
from tests.training.rows import chat  # noqa: E402


def pieces(encoder, text):
    return encoder.tokenizer.encode(text, add_special_tokens=False).tokens


def test_packed_texts_get_the_states_that_transformers_gives_each_alone(any_base):
    encoder = Encoder.load(any_base).eval()
    texts = encoder.tokenise(["you idiot", "nice tea", "we go home late", "cat"], 64)
    *_, packed = encoder.states(pack(texts, DEVICE))
    alone = [encoder.model(torch.tensor([text], device=DEVICE))[0][0] for text in texts]
    torch.testing.assert_close(packed, torch.cat(alone), atol=1e-4, rtol=0)


def test_a_pass_holds_every_text_once_within_the_budget():
    texts = [[0] * (1 + n % 40) for n in range(1000)]
    batches = plan_batches(texts, 600)
    assert sorted(index for batch in batches for index in batch) == list(range(1000))
    assert max(sum(len(texts[index]) for index in batch) for batch in batches) < 700


def test_a_stopped_run_resumes_to_the_same_weights(base, tmp_path, monkeypatch):
    monkeypatch.setattr(optimise, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    rows = list(chat(100))
    targets = torch.tensor([[float(row["labels"]["insult"])] for row in rows])

    def run(stop_at=None, rate=1e-3, seed=0, targets=targets):
        torch.manual_seed(seed)
        classifier = Classifier(Encoder.load(base), ["insult"], exits=[0, 1])
        steps = []

        def count(*_):
            if len(steps) == stop_at:
                raise KeyboardInterrupt
            steps.append(1)

        classifier.register_forward_pre_hook(count)
        texts = classifier.encoder.tokenise([row["text"] for row in rows], 64)
        schedule = optimise.Schedule(rate=rate, batch_tokens=64)
        with optimise.checkpoint_in(tmp_path) as checkpoint:
            classifier.fit(texts, targets, torch.ones_like(targets), schedule, checkpoint)
        return classifier.state_dict(), len(steps)

    whole, steps = run()
    with pytest.raises(KeyboardInterrupt):
        run(stop_at=4)
    for change in ({"rate": 1e-4}, {"seed": 1}, {"targets": 1 - targets}):
        with pytest.raises(ComityError, match="other data or settings"):
            run(**change)
    resumed, steps_left = run()
    assert steps_left == steps - 4
    torch.testing.assert_close(resumed, whole)


def test_shortening_keeps_the_lower_layers_and_moves_the_last_head_down(base):
    classifier = Classifier(Encoder.load(base), ["insult"], exits=[0, 1])
    texts = classifier.encoder.tokenise(["you idiot", "nice tea"], 64)
    before, last = classifier.logits(texts), classifier.heads[-1]
    classifier.shorten(classifier.encoder.depth)
    assert torch.equal(classifier.logits(texts), before)

    classifier.shorten(1)
    assert (classifier.depths, classifier.heads[-1]) == ([0, 1], last)
    assert classifier.encoder.model.config.num_hidden_layers == classifier.encoder.depth == 1
    assert torch.equal(classifier.logits(texts)[:, 0], before[:, 0])


def test_folding_case_keeps_pieces_that_had_only_capitals(base):
    encoder = Encoder.load(base)
    before = encoder.words[encoder.tokenizer.token_to_id("▁London")].clone()
    fold_case(encoder)
    assert pieces(encoder, "LONDON Cat") == ["▁london", "▁cat"]
    torch.testing.assert_close(encoder.words[encoder.tokenizer.token_to_id("▁london")], before)


def test_pruning_keeps_letters_and_the_pieces_in_use(base):
    encoder = Encoder.load(base)
    before = encoder.words[encoder.tokenizer.token_to_id("▁tea")].clone()
    prune(encoder, encoder.tokenise(["nice tea"], 64), ["en"], size=34)
    assert len(encoder.words) == 34
    assert pieces(encoder, "nice tea go") == ["▁nice", "▁tea", "▁", "g", "o"]
    assert torch.equal(encoder.words[encoder.tokenizer.token_to_id("▁tea")], before)


def test_only_words_that_mark_positives_become_pieces(base):
    encoder = Encoder.load(base)
    texts = ["you git", "you pal", "my pal", "my tea"] * 10
    positive = ["git" in text for text in texts]
    runs = telling_runs(encoder, encoder.tokenise(texts, 64), positive, ["en"] * 40, most=50)
    join_runs(encoder, runs)
    assert pieces(encoder, "git pal") == ["▁git", "▁", "p", "a", "l"]


def test_a_long_text_is_cropped_around_its_abuse(base):
    encoder, rows = Encoder.load(base), list(chat(300))
    texts = encoder.tokenise([row["text"] for row in rows], 64)
    lexicon = Lexicon(encoder, texts, [r["labels"]["insult"] for r in rows], ["a"] * 300, [1] * 300)
    (long,) = encoder.tokenise(["nice tea " * 20 + "moron " + "good day " * 10], 80)
    cropped = [encoder.tokenizer.id_to_token(token) for token in lexicon.crop(long, 8)]
    assert (len(cropped), cropped[0], cropped[-1]) == (8, "<s>", "</s>")
    assert "▁moron" in cropped
