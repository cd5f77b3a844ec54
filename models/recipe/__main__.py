"""Rebuilds the default model: `python -m models.recipe DATA WORK`. Run it again to resume."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Annotated, NamedTuple, TypeVar

import torch
import typer

from comity.training.batches import Tokens
from comity.training.classifier import EXIT_WEIGHT, Classifier
from comity.training.encoder import DEVICE, Encoder
from comity.training.optimise import Schedule, checkpoint_in
from comity.training.progress import say
from models.recipe.corpus import LABELS, MODELS, read_corpus, weighted_targets
from models.recipe.mixture import Mixture, buried, crossed, reshape_vocabulary
from models.recipe.narrowing import imitate, narrowed
from models.recipe.release import release

BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
EXITS = (0, 1, 2, 3, 4, 6, 8)
PRIMING = 0.2
LATER = Schedule(rate=8e-5, head_rate=5e-4, word_rate=2.5e-3)


class Round(NamedTuple):
    schedule: Schedule
    public: float
    """The share of the mixture's passes that each public source gets."""
    written: float
    """Passes over the model-written rows."""
    calming: bool = False
    """Whether to add the harmless rows that the model so far gets wrong."""
    benign: float = 1
    """Multiplies the benign rows' share."""
    depth: int = 12
    exit_weight: float = EXIT_WEIGHT


ROUNDS = {
    "first": Round(Schedule(rate=1e-4, word_rate=4e-3, final_share=0.2), 0.85, 0.6),
    "second": Round(replace(LATER, final_share=0.65, seed=1), 0.25, 0.5),
    "third": Round(replace(LATER, final_share=0.65, seed=2), 0.42, 0.55),
    "fourth": Round(replace(LATER, rate=5.5e-5, seed=4), 0.28, 0.6, calming=True),
    # Depth teaches the lower layers, but by now the top four add almost nothing to their answers.
    "short": Round(
        replace(LATER, rate=7e-5, seed=5),
        0.4,
        1,
        calming=True,
        benign=2.5,
        depth=8,
        exit_weight=0.25,
    ),
}

NARROW = Round(
    Schedule(rate=2.5e-4, head_rate=3e-4, word_rate=1.5e-3, seed=6),
    0.45,
    1.3,
    benign=4,
    exit_weight=0.25,
)
HEADS, NEURONS = 6, 448
MEASURED_ROWS, CROSSED_ROWS, BARELY_BURIED_ROWS = 6_000, 130_000, 4_000

Result = TypeVar("Result")


def rebuild(
    data: Annotated[Path, typer.Argument(help="Holds toxicity/, benign/ and suites/.")],
    work: Annotated[Path, typer.Argument(help="Keeps each stage's result: about 2 GB.")],
    out: Path = MODELS / "default",
) -> None:
    work.mkdir(parents=True, exist_ok=True)
    rows = read_corpus(data)
    train = [row for row in rows if row.split == "train"]

    def stage(name: str, make: Callable[[], Result]) -> Result:
        path = work / f"{name}.pt"
        if not path.exists():
            say(f"Stage: {name}")
            torch.save(make(), path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)
        result: Result = torch.load(path, map_location=DEVICE, weights_only=False)
        return result

    def vocabulary() -> tuple[Encoder, dict[int, Tokens]]:
        encoder = Encoder.load(BASE)
        return encoder, reshape_vocabulary(encoder, train)

    def fit(classifier: Classifier, plan: Round) -> Classifier:
        random = Random(plan.schedule.seed)
        drawn = mixture.draw(plan.public, plan.written, plan.benign, random)
        if plan.calming:
            drawn += mixture.false_alarms(classifier, random)
        classifier.shorten(plan.depth)
        texts = mixture.tokenise(classifier.encoder, drawn, random)
        say(f"{len(texts):,} rows, {sum(map(len, texts)):,} tokens")
        targets = map(torch.tensor, weighted_targets(drawn))
        with checkpoint_in(work) as checkpoint:
            classifier.fit(texts, *targets, plan.schedule, checkpoint, plan.exit_weight)
        return classifier

    def narrow(teacher: Classifier, plan: Round) -> Classifier:
        random = Random(plan.schedule.seed)
        drawn = mixture.draw(plan.public, plan.written, plan.benign, random)
        sample = mixture.tokenise(teacher.encoder, random.sample(drawn, MEASURED_ROWS), random)
        student = narrowed(teacher, sample, HEADS, NEURONS)
        drawn += crossed(drawn, CROSSED_ROWS, random) + buried(drawn, BARELY_BURIED_ROWS, random, 2)
        texts = mixture.tokenise(teacher.encoder, drawn, random)
        targets = map(torch.tensor, weighted_targets(drawn))
        with checkpoint_in(work) as checkpoint:
            imitate(student, teacher, texts, *targets, plan.schedule, checkpoint, plan.exit_weight)
        return student

    encoder, parts = stage("vocabulary", vocabulary)
    mixture = Mixture(encoder, train, parts)
    mixture.lexicon.prime(encoder, PRIMING)
    torch.manual_seed(0)
    classifier = Classifier(encoder, LABELS, exits=EXITS)
    classifier.start_at_base_rates(*map(torch.tensor, weighted_targets(train)))
    for name, plan in ROUNDS.items():
        classifier = stage(name, partial(fit, classifier, plan))
    classifier = stage("narrow", partial(narrow, classifier, NARROW))
    classifier.ngrams = stage("ngrams", partial(mixture.fit_ngrams, encoder))
    dev = [row for row in rows if row.split == "dev"]
    say(f"Wrote {release(classifier, dev, out, work).version} to {out}")


if __name__ == "__main__":
    typer.run(rebuild)
