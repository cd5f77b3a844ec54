import pytest

from tests.tiny_model import build_tiny_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A real model folder whose scores are set by the keywords in tests/tiny_model.py."""
    return build_tiny_model(tmp_path_factory.mktemp("tiny-model"))
