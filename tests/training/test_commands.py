import json

import pytest

from comity.errors import ComityError
from comity.tagger.tagger import Tagger
from tests.training.rows import chat, translate, workshop, write_rows

QUICK = ["--rate", 3e-3, "--batch-tokens", 128, "--epochs", 3]


def intent(row):
    return "threat" if row["labels"]["threat"] else "insult" if row["labels"]["insult"] else "chat"


@pytest.fixture(scope="module")
def trained(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    rows = write_rows(folder / "rows.jsonl", chat(600))
    workshop("train", rows, "--base", base, "--out", folder / "model", *QUICK)
    return folder / "model"


def test_a_jigsaw_csv_becomes_a_model_that_the_tagger_runs(any_base, tmp_path):
    lines = ["id,comment_text,insult,threat"] + [
        f'{n},"{row["text"]}",{row["labels"]["insult"]},{row["labels"]["threat"]}'
        for n, row in enumerate(chat(600))
    ]
    (tmp_path / "train.csv").write_text("\n".join(lines))
    out = tmp_path / "model"
    (result,) = workshop("train", tmp_path / "train.csv", "--base", any_base, "-o", out, *QUICK)
    assert result["micro_f1"] > 0.95
    tags = Tagger(out).tag(["you idiot go home", "we stab the cat", "nice tea"])
    assert [each.labels for each in tags] == [("insult",), ("threat",), ()]


def test_an_absent_label_is_unknown_rather_than_zero(base, tmp_path):
    rows = list(chat(900))
    for row in rows[300:]:
        if row["labels"]["threat"]:
            del row["labels"]["threat"]
    out = tmp_path / "model"
    workshop("train", write_rows(tmp_path / "r.jsonl", rows), "--base", base, "-o", out, *QUICK)
    assert Tagger(out).tag(["we kill you"])[0].scores["threat"] > 0.7


def test_rows_of_no_weight_teach_nothing(base, tmp_path):
    lies = [
        {**row, "labels": {name: 1 - value for name, value in row["labels"].items()}, "weight": 0}
        for row in chat(700, seed=1)
    ]
    rows = write_rows(tmp_path / "rows.jsonl", [*chat(500), *lies])
    workshop("train", rows, "--base", base, "-o", tmp_path / "model", *QUICK)
    assert Tagger(tmp_path / "model").tag(["you moron go home"])[0].labels == ("insult",)


def test_single_label_scores_sum_to_one(base, tmp_path):
    rows = [{"text": row["text"], "intents": [intent(row)]} for row in chat(600)]
    path, out = write_rows(tmp_path / "rows.jsonl", rows), tmp_path / "model"
    workshop("train", path, "--single-label", "--base", base, "-o", out, *QUICK)
    (tags,) = Tagger(out).tag(["you fool go home"])
    assert tags.labels == ("insult",)
    assert sum(tags.scores.values()) == pytest.approx(1, abs=1e-4)


def test_evaluate_reports_by_language_and_functionality(trained, tmp_path):
    rows = [{**row, "lang": "en", "functionality": intent(row)} for row in chat(200, seed=2)]
    rows += [{"text": "you idiot", "labels": {"insult": 0}, "split": "train", "lang": "xx"}]
    report, plots = tmp_path / "report.json", tmp_path / "plots"
    path = write_rows(tmp_path / "rows.jsonl", rows)
    records = workshop("evaluate", path, "--model", trained, "--json", report, "--plots", plots)
    found = {(record["group"], record["label"]): record for record in records}
    assert found["lang=en", "insult"]["auc"] > 0.99
    assert found["all", "all"]["macro_f1"] > 0.95
    assert found["functionality=chat", "threat"]["auc"] is None
    assert ("lang=xx", "insult") not in found
    assert json.loads(report.read_text())["rows"] == records
    assert {plot.read_bytes()[:4] for plot in plots.iterdir()} == {b"\x89PNG"}


def test_distilling_through_translations_teaches_a_new_language(base, trained, tmp_path):
    pairs = [{"en": row["text"], "text": translate(row["text"])} for row in chat(600, seed=3)]
    path, out = write_rows(tmp_path / "pairs.jsonl", pairs), tmp_path / "student"
    workshop(
        "distill", path, "--teacher", trained, "--base", base, "--layers", 1, "-o", out, *QUICK
    )
    tags = Tagger(out).tag([translate("you idiot go home"), translate("nice tea we go")])
    assert [each.labels for each in tags] == [("insult",), ()]


@pytest.mark.parametrize("single_label", [False, True])
def test_self_training_adds_rows_that_count_for_less(base, tmp_path, single_label):
    rows = [{"text": r["text"], "label": intent(r)} if single_label else r for r in chat(300)]
    texts = tmp_path / "texts.txt"
    texts.write_text("\n".join(row["text"] for row in chat(400, seed=4)))
    options = ["--unlabelled", texts, "--base", base, *QUICK, *["--single-label"] * single_label]
    path = write_rows(tmp_path / "rows.jsonl", rows)
    (result,) = workshop("self-train", path, "-o", tmp_path / "model", *options)
    assert 100 < result["added_rows"] < 400
    assert 0.5 < result["added_weight"] < 1
    assert result["micro_f1"] > 0.9


def test_adapting_narrows_the_gap_and_gives_a_base(any_base, tmp_path):
    from comity.training.encoder import Encoder

    rows, adapted = write_rows(tmp_path / "rows.jsonl", chat(600)), tmp_path / "adapted"
    before, after = workshop("adapt", rows, "--base", any_base, "-o", adapted, *QUICK)
    assert before["pieces_per_word"] == 1
    assert after["perplexity"] < before["perplexity"] / 2
    words = [Encoder.load(str(folder)).words for folder in (any_base, adapted)]
    assert words[0].shape == words[1].shape and not words[0].allclose(words[1])


def test_the_probe_tells_a_shared_language_from_a_foreign_one(base, tmp_path):
    def probe(say):
        rows = [{"en": r["text"], "text": say(r["text"]), "lang": "xx"} for r in chat(80)]
        path = write_rows(tmp_path / "pairs.jsonl", rows)
        return workshop("probe", path, "--base", base, "--plot", tmp_path / "probe.png")

    same, foreign = probe(str), probe(translate)
    assert [record["layer"] for record in same] == [0, 1, 2]
    assert same[0]["retrieval"] > 0.9 > 0.3 > foreign[0]["retrieval"]
    assert foreign[0]["language_accuracy"] > 0.85 > same[0]["language_accuracy"]
    assert (tmp_path / "probe.png").stat().st_size > 1000


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--single-label"], "one label a row"),
        (["--layers", 3], "only 2 layers"),
        (["--window", 500], "at most 80 tokens"),
        (["--base", "/no/such/folder"], "cannot load the encoder"),
        (["--out", "/dev/null/model"], "cannot write"),
    ],
)
def test_a_mistake_is_named_before_training(base, tmp_path, options, complaint):
    rows = write_rows(tmp_path / "rows.jsonl", chat(100))
    with pytest.raises(ComityError, match=complaint):
        workshop("train", rows, "--base", base, "--out", tmp_path / "model", *options)
