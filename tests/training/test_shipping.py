import numpy as np
import pytest

torch = pytest.importorskip("torch")

from comity import Tagger  # noqa: E402
from comity.learning.last_layer import LastLayer  # noqa: E402
from comity.training.classifier import Classifier  # noqa: E402
from comity.training.encoder import Encoder  # noqa: E402
from comity.training.linear import fit_ngrams  # noqa: E402
from comity.training.shipping import calibrate, ship  # noqa: E402
from tests.training.rows import chat  # noqa: E402

ROWS = list(chat(400))
TEXTS = [row["text"] for row in ROWS]
TRUTH = np.array([[row["labels"]["insult"]] for row in ROWS], np.float32)


@pytest.fixture(scope="module")
def shipped(base, tmp_path_factory):
    """An encoder that knows nothing, beside n-grams that have learnt the first half of the rows."""
    torch.manual_seed(0)
    classifier = Classifier(Encoder.load(base), ["insult"])
    torch.nn.init.normal_(classifier.heads[-1].focus, std=0.3)
    tokens, tokenizer = classifier.encoder.tokenise(TEXTS, 64), classifier.encoder.tokenizer
    seen = [text[1:-1] for text in tokens[:200]]
    classifier.ngrams = fit_ngrams(tokenizer, seen, TRUTH[:200, 0], ["chat"] * 200, [1] * 200)
    scores = calibrate(classifier, tokens, TRUTH, np.ones_like(TRUTH))[:, -1]
    assert classifier.logits(tokens)[:, -1].sigmoid().numpy() == pytest.approx(scores, abs=1e-4)
    folder = tmp_path_factory.mktemp("shipped")
    ship(classifier, folder, name="both", thresholds=[0.5], texts=TEXTS, window=64)
    return folder, scores


def served(folder):
    tagger = Tagger(folder)
    return tagger.score(tagger.prepare(TEXTS)).values


def test_calibration_trusts_ngrams_that_know_better(shipped):
    _, scores = shipped
    assert ((scores > 0.5) == TRUTH)[200:].mean() > 0.95


def test_the_folder_scores_as_pytorch_does(shipped):
    folder, scores = shipped
    assert served(folder) == pytest.approx(scores, abs=0.02)


def test_the_last_layer_can_be_refitted_with_its_evidence(shipped, tmp_path):
    folder, _ = shipped
    layer = LastLayer(folder)
    _, inputs = layer.inputs(TEXTS)
    weights = layer.original() / 2
    layer.write(weights, tmp_path)
    assert served(tmp_path) == pytest.approx(1 / (1 + np.exp(-inputs @ weights.T)), abs=1e-4)
