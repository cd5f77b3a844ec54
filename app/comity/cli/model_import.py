"""`comity model import`: a model folder from someone else's classifier."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from comity.errors import ComityError

_MAX_CALIBRATION_ROWS = 2_000


def model_import(
    source: Annotated[
        str, typer.Argument(help="A Hugging Face name, a checkpoint's folder, or an ONNX file.")
    ],
    folder: Annotated[
        Path | None, typer.Argument(help="Where to write it. The default is models/NAME.")
    ] = None,
    activation: Annotated[
        Literal["sigmoid", "softmax"] | None,
        typer.Option(help="The default follows problem_type in config.json."),
    ] = None,
    window: Annotated[
        int | None,
        typer.Option(help="The most tokens that are read whole. The default is the model's limit."),
    ] = None,
    calibration: Annotated[
        Path | None, typer.Option(help="Texts like yours, to fit the int8 scales to.")
    ] = None,
) -> None:
    """Make a model folder from a BERT or XLM-R classifier, or from a ready ONNX export."""
    from itertools import islice

    from comity.cli.output import show
    from comity.files import read_rows
    from comity.tagger.importing import import_model

    rows = islice(read_rows(calibration), _MAX_CALIBRATION_ROWS) if calibration else ()
    texts = [text for row in rows if isinstance(text := row.fields.get("text"), str)]
    if calibration and not texts:
        raise ComityError(f"{calibration} has no row with a text")
    folder = folder or Path("models", Path(source).resolve().name.removesuffix(".onnx"))
    manifest = import_model(
        source, folder, window_tokens=window, activation=activation, calibration_texts=texts
    )
    show([{"folder": str(folder), "version": manifest.version, "labels": manifest.labels}])
