import pytest

from comity import Tagger
from tests.chat import Chat, policy_with


@pytest.fixture(scope="session")
def tagger(tiny_model):
    return Tagger(tiny_model, threads=1)


@pytest.fixture
def chat(tagger, tmp_path):
    return Chat(tagger, policy_with(tmp_path))
