"""`comity model ...`: the commands that make and measure models."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import orjson
from typer import Argument, Option

from comity.cli.output import Results, field, show
from comity.errors import ComityError

if TYPE_CHECKING:
    from comity.training.examples import Example
    from comity.training.optimise import Schedule

DEFAULT_BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
EXTRA_PACKAGES = {"matplotlib", "scipy", "sklearn", "torch", "transformers"}
EVALUATION_COLUMNS = {
    **{name: name for name in ("label", "rows", "auc")},
    **{"prec": "precision", "recall": "recall", "f1": "f1", "acc": "accuracy"},
    **{"calib": "calibration_error", "load": "review_load", "load prec": "review_precision"},
    **{"micro f1": "micro_f1", "macro f1": "macro_f1"},
}

Files = Annotated[list[Path], Argument(help="CSV or JSON Lines files.", show_default=False)]
Out = Annotated[Path, Option("--out", "-o", help="The folder to write.", show_default=False)]
Base = Annotated[str, Option(help="A BERT or XLM-R encoder: a folder or a Hugging Face name.")]
Layers = Annotated[int | None, Option(min=1, help="Keep only the encoder's first layers.")]
Epochs = Annotated[int, Option(min=1, help="Passes over the rows.")]
Rate = Annotated[float, Option(min=0, max=1, help="The encoder's peak learning rate.")]
BatchTokens = Annotated[int, Option(min=16, help="Tokens in one step.")]
Window = Annotated[int, Option(min=16, help="Tokens read at once. Training cuts longer texts.")]
Seed = Annotated[int, Option(min=0, help="Sets the order of rows and the new weights.")]
SingleLabel = Annotated[bool, Option("--single-label", help="One label a row, with a softmax.")]
Merge = Annotated[Path | None, Option(help='A JSON file of {"coarse": ["fine", ...]} labels.')]
Prevalence = Annotated[
    float | None,
    Option(min=1e-6, max=0.999, help="Calibrate as if this share of traffic had a label."),
]
Model = Annotated[
    Path | None,
    Option(envvar="COMITY_MODEL", help="A model folder. The default ships with Comity."),
]


class Grouping(StrEnum):
    lang = "lang"
    source = "source"


class Split(StrEnum):
    train = "train"
    dev = "dev"
    test = "test"


def train(
    files: Files,
    out: Out,
    base: Base = DEFAULT_BASE,
    single_label: SingleLabel = False,
    merge: Merge = None,
    prevalence: Prevalence = None,
    layers: Layers = None,
    epochs: Epochs = 3,
    rate: Rate = 5e-5,
    batch_tokens: BatchTokens = 512,
    window: Window = 64,
    seed: Seed = 0,
) -> None:
    """Fine-tune an encoder into a calibrated model. Run it again to resume."""
    with _workshop():
        rows, dev = _labelled(files, merge)
        from comity.training.train import Job, train

        schedule = _schedule(epochs, rate, batch_tokens, seed)
        job = Job(base, out, schedule, layers, window, prevalence, single_label)
        show([train(job, rows, dev)])


def self_train(
    files: Files,
    unlabelled: Annotated[list[Path], Option(help="A file of texts to label. Repeatable.")],
    out: Out,
    confidence: Annotated[float, Option(min=0.5, max=1, help="Keep guesses this sure.")] = 0.8,
    base: Base = DEFAULT_BASE,
    single_label: SingleLabel = False,
    merge: Merge = None,
    prevalence: Prevalence = None,
    layers: Layers = None,
    epochs: Epochs = 3,
    rate: Rate = 5e-5,
    batch_tokens: BatchTokens = 512,
    window: Window = 64,
    seed: Seed = 0,
) -> None:
    """Train on the labelled rows and on a light classifier's confident guesses for the rest."""
    with _workshop():
        rows, dev = _labelled(files, merge)
        from comity.training.examples import read_texts
        from comity.training.self_train import self_train
        from comity.training.train import Job

        schedule = _schedule(epochs, rate, batch_tokens, seed)
        job = Job(base, out, schedule, layers, window, prevalence, single_label)
        show([self_train(job, rows, dev, read_texts(unlabelled), confidence)])


def distill(
    files: Files,
    out: Out,
    teacher: Model = None,
    base: Base = DEFAULT_BASE,
    layers: Layers = None,
    epochs: Epochs = 3,
    rate: Rate = 5e-5,
    batch_tokens: BatchTokens = 512,
    window: Window = 64,
    seed: Seed = 0,
) -> None:
    """Teach a small student a model's scores. A row's `en` field passes its scores to `text`."""
    with _workshop():
        from comity.training.distill import distill
        from comity.training.examples import read_examples
        from comity.training.train import Job

        job = Job(base, out, _schedule(epochs, rate, batch_tokens, seed), layers, window)
        show([distill(job, teacher, read_examples(files))])


def adapt(
    files: Files,
    out: Out,
    base: Base = DEFAULT_BASE,
    epochs: Epochs = 3,
    rate: Rate = 5e-5,
    batch_tokens: BatchTokens = 2048,
    window: Window = 64,
    seed: Seed = 0,
) -> None:
    """Report how foreign your text is to an encoder, then train it to fill in masked words."""
    with _workshop():
        from comity.training.adapt import adapt
        from comity.training.examples import read_texts

        results = Results()
        schedule = _schedule(epochs, rate, batch_tokens, seed)
        for gap in adapt(base, out, read_texts(files), schedule, window):
            results.write([gap])


def evaluate(
    files: Files,
    model: Model = None,
    split: Annotated[Split, Option(help="Rows marked as another are left out.")] = Split.test,
    by: Annotated[
        Grouping, Option(help="Also report each language, or each file.")
    ] = Grouping.lang,
    prevalence: Annotated[
        float, Option(min=0, max=1, help="The positive share of traffic, for the review load.")
    ] = 0.02,
    merge: Merge = None,
    exits: Annotated[bool, Option(help="Let harmless text leave the model early.")] = True,
    json: Annotated[Path | None, Option(help="Also write the report to this file.")] = None,
    plots: Annotated[Path | None, Option(help="Draw the curves into this folder.")] = None,
) -> None:
    """Measure a model on labelled rows, as the worker runs it."""
    with _workshop():
        from comity.training.evaluate import evaluate
        from comity.training.examples import in_split

        evaluation = evaluate(model, in_split(_examples(files, merge), split), exits=exits)
        records = [
            {name: None if _undefined(value) else value for name, value in record.items()}
            for record in evaluation.records(by, prevalence)
        ]
        columns = {heading: field(name) for heading, name in EVALUATION_COLUMNS.items()}
        show(records, {"group": lambda record: record["group"].split("=", 1)[-1], **columns})
        if json:
            json.write_bytes(orjson.dumps({"format": 1, "prevalence": prevalence, "rows": records}))
        if plots:
            from comity.training.plots import plot_evaluation

            plot_evaluation(evaluation, plots)


def probe(
    files: Files,
    base: Base = DEFAULT_BASE,
    pairs: Annotated[int, Option(min=4, help="Translations to read for each language.")] = 200,
    plot: Annotated[Path | None, Option(help="Draw the result into this PNG file.")] = None,
) -> None:
    """Show, layer by layer, how well an encoder matches translations and tells languages."""
    with _workshop():
        from comity.training.encoder import Encoder
        from comity.training.examples import read_examples
        from comity.training.plots import plot_probe
        from comity.training.probe import probe

        examples = read_examples(files)
        records = probe(Encoder.load(base), examples, pairs)
        show(records)
        if plot:
            plot_probe(records, plot)


@contextmanager
def _workshop() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in EXTRA_PACKAGES:
            raise
        raise ComityError(
            "this needs the train extra: pip install '.[train]' in Comity's folder"
        ) from None
    except OSError as error:
        raise ComityError(f"cannot write {error.filename}: {error.strerror}") from None


def _examples(files: list[Path], merge: Path | None) -> "list[Example]":
    from comity.training.examples import merge_labels, read_examples

    examples = read_examples(files)
    return merge_labels(examples, merge) if merge else examples


def _labelled(files: list[Path], merge: Path | None) -> "tuple[list[Example], list[Example]]":
    from comity.training.examples import train_and_dev

    return train_and_dev(_examples(files, merge))


def _schedule(epochs: int, rate: float, batch_tokens: int, seed: int) -> "Schedule":
    from comity.training.optimise import Schedule

    return Schedule(epochs=epochs, rate=rate, batch_tokens=batch_tokens, seed=seed)


def _undefined(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)
