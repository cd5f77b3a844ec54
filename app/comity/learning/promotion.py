"""Puts a model into the folder that workers load, and keeps the one that it replaces."""

import shutil
from pathlib import Path

from comity.errors import ComityError
from comity.tagger.folder import drafting
from comity.tagger.manifest import MANIFEST, default_folder, read_manifest

PREVIOUS = "previous"


def serving_folder(folder: Path | None) -> Path:
    """The folder to promote into. One that holds no model is given the default."""
    if folder is None or folder.resolve() == default_folder().resolve():
        raise ComityError("set COMITY_MODEL to a folder of your own for the promoted model")
    if not (folder / MANIFEST).exists():
        copy_model(default_folder(), folder)
    return folder


def replace_model(folder: Path, candidate: Path) -> None:
    """Running workers keep the files that they have open."""
    # The candidate is copied first, because it may be the previous model itself.
    with drafting(folder) as draft:
        copy_files(candidate, draft)
        copy_model(folder, folder / PREVIOUS)


def copy_model(source: Path, folder: Path) -> None:
    with drafting(folder) as draft:
        copy_files(source, draft)


def copy_files(source: Path, draft: Path) -> None:
    for name in (*read_manifest(source).checksums, MANIFEST):
        shutil.copyfile(source / name, draft / name)
