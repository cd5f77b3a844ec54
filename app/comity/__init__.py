"""Moderation for multilingual chat. `Tagger` scores text with no services running."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from comity.tagger.tagger import Tagger, Tags

__all__ = ["Tagger", "Tags"]


def __getattr__(name: str) -> object:
    # ONNX Runtime is slow to import, and most commands never need it.
    if name in __all__:
        from comity.tagger import tagger

        return getattr(tagger, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
