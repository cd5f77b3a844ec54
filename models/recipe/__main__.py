"""Rebuilds the default model: `python -m models.recipe DATA WORK`. Run it again to resume."""

from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Annotated, TypeVar

import torch
import typer

from comity.training.classifier import Classifier
from comity.training.encoder import DEVICE, Encoder
from comity.training.examples import Example
from comity.training.optimise import Schedule, checkpoint_in
from comity.training.progress import say
from models.recipe.corpus import (
    LABELS,
    MODELS,
    family,
    read_corpus,
    request_texts,
    weighted_targets,
)
from models.recipe.mixture import WINDOW, Mixture, buried
from models.recipe.release import release

BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
EXITS, POLISH_EXITS = (0, 1, 2, 4, 6), (3, 8)
PRIMING = 0.2
BROAD_SHARE, BROAD = 0.85, Schedule(rate=1e-4, word_rate=4e-3, final_share=0.2)
POLISH_SHARE, POLISH = 0.17, Schedule(rate=3.5e-5, head_rate=3e-4, word_rate=2e-3, seed=1)
LATE_PASSES = 4
DOUBTFUL_ROWS = 9_000
CALM_SHARE = 0.06
CALM = Schedule(rate=2.5e-5, head_rate=2e-4, word_rate=2e-3, seed=2)
CALM_KEPT = 0.6  # In full, that stage also unlearns veiled threats.
REQUEST_PASSES = 3
SEARCHED_ROWS, MISTAKEN_ROWS = 28_000, 1_200
EXTRA_BURIED_ROWS = 2_000
NONSENSE_ROWS = 1_500

Result = TypeVar("Result")


def rebuild(
    data: Annotated[Path, typer.Argument(help="Holds toxicity/, benign/ and suites/.")],
    work: Annotated[Path, typer.Argument(help="Keeps each stage's result: about 2 GB.")],
    out: Path = MODELS / "default",
) -> None:
    checkpoint = checkpoint_in(work)
    rows = read_corpus(data)
    train = [row for row in rows if row.split == "train"]

    def stage(make: Callable[[], Result]) -> Result:
        path = work / f"{make.__name__}.pt"
        if not path.exists():
            say(f"Stage: {make.__name__}")
            torch.save(make(), path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)
        result: Result = torch.load(path, map_location=DEVICE, weights_only=False)
        return result

    def vocabulary() -> tuple[Encoder, Mixture]:
        encoder = Encoder.load(BASE)
        return encoder, Mixture.prepare(encoder, train)

    encoder, mixture = stage(vocabulary)

    def fit(classifier: Classifier, drawn: list[Example], schedule: Schedule) -> Classifier:
        texts = mixture.tokenise(classifier.encoder, drawn, Random(schedule.seed))
        say(f"{len(texts):,} rows, {sum(map(len, texts)):,} tokens")
        classifier.fit(texts, *map(torch.tensor, weighted_targets(drawn)), schedule, checkpoint)
        return classifier

    def broad() -> Classifier:
        torch.manual_seed(BROAD.seed)
        mixture.lexicon.prime(encoder, PRIMING)
        classifier = Classifier(encoder, LABELS, exits=EXITS)
        drawn = mixture.draw(BROAD_SHARE, Random(BROAD.seed))
        classifier.start_at_base_rates(*map(torch.tensor, weighted_targets(drawn)))
        return fit(classifier, drawn, BROAD)

    def polish() -> Classifier:
        """Also takes in rows written since the first stage, so a fix need not redo that."""
        met = {row.text for row in mixture.rows}
        late = [row for row in train if family(row) == "written" and row.text not in met]
        drawn = mixture.draw(POLISH_SHARE, Random(POLISH.seed))
        drawn += mixture.benign()[:DOUBTFUL_ROWS]
        classifier = stage(broad)
        for depth in POLISH_EXITS:
            classifier.add_exit(depth)
        return fit(classifier, drawn + late * LATE_PASSES, POLISH)

    def calm() -> Classifier:
        """Unlearns that a bare command, or a text that it cannot read, is abuse."""
        random = Random(CALM.seed)
        classifier, requests, benign = stage(polish), request_texts(), mixture.benign()
        searched = random.sample([row for row in benign if row.lang != "en"], SEARCHED_ROWS)
        texts = classifier.encoder.tokenise([row.text for row in searched], WINDOW)
        mistaken = classifier.logits(texts)[:, -1, 0].topk(MISTAKEN_ROWS).indices
        drawn = mixture.draw(CALM_SHARE, random)
        drawn += buried(drawn, EXTRA_BURIED_ROWS, random) + mixture.nonsense(NONSENSE_ROWS, random)
        drawn += [searched[at] for at in mistaken] * 2
        drawn += [row for row in train if row.text in requests] * REQUEST_PASSES
        return fit(classifier, drawn, CALM)

    calmed = stage(calm)
    for new, old in zip(calmed.parameters(), stage(polish).parameters(), strict=True):
        new.data.lerp_(old.data, 1 - CALM_KEPT)
    dev = [row for row in rows if row.split == "dev"]
    say(f"Wrote {release(calmed, dev, out, work).version} to {out}")


if __name__ == "__main__":
    typer.run(rebuild)
