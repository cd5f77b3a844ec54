from random import Random

import pytest

torch = pytest.importorskip("torch")

from comity import Tagger  # noqa: E402
from comity.training.classifier import Classifier  # noqa: E402
from comity.training.encoder import Encoder  # noqa: E402
from comity.training.examples import Example  # noqa: E402
from comity.training.optimise import Schedule  # noqa: E402
from comity.training.shipping import ship  # noqa: E402
from models.recipe.corpus import weighted_targets  # noqa: E402
from models.recipe.mixture import crossed  # noqa: E402
from models.recipe.narrowing import imitate, narrowed  # noqa: E402
from tests.training.rows import chat  # noqa: E402

TEXTS = [row["text"] for row in chat(300)]


@pytest.fixture
def teacher(base):
    """Its weights are large enough for every head and neuron to matter."""
    torch.manual_seed(0)
    classifier = Classifier(Encoder.load(base), ["insult"], exits=[1])
    for weight in classifier.encoder.model.encoder.parameters():
        if weight.dim() == 2:
            torch.nn.init.normal_(weight, std=0.15)
    return classifier


def gap(student, teacher):
    tokens = teacher.encoder.tokenise(TEXTS, 64)
    found, wanted = (model.logits(tokens)[:, -1] for model in (student, teacher))
    return float((found - wanted).std() / wanted.std())


def test_twin_neurons_and_a_silent_head_are_cut_at_no_cost(teacher):
    tokens = teacher.encoder.tokenise(TEXTS, 64)
    assert gap(narrowed(teacher, tokens, heads=1, neurons=32), teacher) > 0.2
    for layer in teacher.encoder.model.encoder.layer:
        up = layer.intermediate.dense
        up.weight.data[32:], up.bias.data[32:] = up.weight.data[:32], up.bias.data[:32]
        layer.attention.output.dense.weight.data[:, :16] = 0
    assert gap(narrowed(teacher, tokens, heads=1, neurons=32), teacher) < 0.05


def test_a_narrow_student_learns_from_unlabelled_rows_and_is_served(teacher, tmp_path):
    tokens, unknown = teacher.encoder.tokenise(TEXTS, 64), torch.zeros(len(TEXTS), 1)
    student = narrowed(teacher, tokens, heads=1, neurons=8)
    before = gap(student, teacher)
    schedule = Schedule(epochs=20, rate=5e-3, batch_tokens=256)
    imitate(student, teacher, tokens, unknown, unknown, schedule, tmp_path / "checkpoint.pt", 0.25)
    assert gap(student, teacher) < 0.7 * before

    folder = tmp_path / "model"
    ship(student, folder, name="narrow", thresholds=[0.5], texts=TEXTS, window=64, exit_limits=[0])
    served = [tags.scores["insult"] for tags in Tagger(folder).tag(TEXTS)]
    assert served == pytest.approx(student.logits(tokens)[:, -1, 0].sigmoid().tolist(), abs=0.01)


def test_crossed_rows_stay_in_one_language_and_carry_no_label():
    texts = {"a b c d": "en", "e f g h": "en", "一二三四": "zh", "五六七八": "zh"}
    rows = [
        Example(text, {"toxic": 1}, lang=lang, source=f"written.{lang}")
        for text, lang in texts.items()
    ]
    mixed = crossed(rows, 50, Random(0))
    assert {row.lang for row in mixed if row.text not in texts} == {"en", "zh"}
    assert all(row.text.isascii() == (row.lang == "en") for row in mixed)
    assert not weighted_targets(mixed)[1].any()
