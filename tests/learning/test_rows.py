import pytest

from comity.judge import Judge
from comity.learning.rows import training_row
from comity.ledger import MemoryLedger
from comity.policy import load_policy
from comity.records import MessageParser, Verdict
from comity.tagger.tagger import Tagger
from tests.tiny_model import DOUBTFUL, LABELS, MILD, POISON, THREAT
from tests.traffic import event

NONE = dict.fromkeys(LABELS, 0)
SELF_HARM = f"I will {THREAT} myself"


@pytest.mark.parametrize(
    ("text", "verdicts", "labels"),
    [
        (DOUBTFUL, [("confirm", None)], {"insult": 1, "toxic": 1}),
        (DOUBTFUL, [("confirm", ["threat"]), ("confirm", None)], NONE | {"threat": 1}),
        (DOUBTFUL, [("confirm", ["threat"]), ("overturn", None)], NONE),
        (DOUBTFUL, [("overturn", ["obscene"])], NONE | {"obscene": 1}),
        (SELF_HARM, [("confirm", ["insult"])], NONE | {"insult": 1}),
        (SELF_HARM, [("confirm", None)], None),
        (DOUBTFUL, [], None),
        (DOUBTFUL, [("confirm", None), ("appeal", None)], None),
        (POISON, [("confirm", None)], None),
        (MILD, [("confirm", ["insult"])], None),  # It passed, so its text was not kept.
    ],
)
async def test_what_verdicts_teach(tiny_model, text, verdicts, labels):
    policy, tagger = load_policy(), Tagger(tiny_model, threads=1)
    ledger = MemoryLedger(policy)
    judge, message = Judge(tagger, policy, ledger), MessageParser().parse_fields(event(text), 1)
    await judge.decide([message], tagger.score(tagger.prepare([text])))
    for at, (kind, given) in enumerate(verdicts):
        await judge.review([Verdict(message.decision_id, "sam", "ada", kind, at, given)])
    row = training_row(*await ledger.decisions("sam"))
    assert (row and (row["text"], row["labels"])) == (labels and (text, labels))
