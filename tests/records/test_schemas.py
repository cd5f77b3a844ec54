from pathlib import Path
from types import SimpleNamespace

from comity.records import DeadLetter, encode
from comity.records.schemas import documents


def test_the_committed_schemas_are_the_codes():
    folder = Path(__file__).parents[2] / "schemas"
    committed = {path.name: path.read_text() for path in folder.glob("*.json")}
    assert committed == documents(), "run python -m comity.records.schemas"


def test_a_dead_letter_of_any_size_fits_the_brokers_default_limit():
    huge = b"\xff" * 5_000_000
    record = SimpleNamespace(topic="t", partition=0, offset=1, timestamp=2, key=huge, value=huge)
    letter = DeadLetter.of(record, "\0" * 10_000)
    assert letter.truncated
    assert len(encode(letter)) < 1_000_000
