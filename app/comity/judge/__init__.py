"""The one path from messages to decisions, for the worker, `replay` and the API."""

from comity.judge.drafting import load_tagger
from comity.judge.judge import Judge

__all__ = ["Judge", "load_tagger"]
