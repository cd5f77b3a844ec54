"""The docs say what the code does."""

import re
from pathlib import Path

import pytest

from comity.policy import load_policy
from comity.records import MessageParser, parse_verdict
from comity.settings import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "models/README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_settings_page_is_the_codes():
    page = (ROOT / "docs/settings.md").read_text()
    assert page == reference(), "run python -m comity.settings > docs/settings.md"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_settings_exist(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    named = set(re.findall(r"\bCOMITY_(?!TEST_)[A-Z_]*[A-Z]\b", text))
    assert named <= set(re.findall(r"COMITY_\w+", reference()))


def test_the_examples_are_valid(tmp_path):
    (tmp_path / "p.toml").write_text(examples("policy.md", "toml")[0])
    assert load_policy(tmp_path / "p.toml").rules_for("game", None)["insult"].sanction is None
    message, verdict = (example.encode() for example in examples("records.md", "json"))
    assert MessageParser().parse(message, 1).recipient_id == "kenji"
    assert parse_verdict(verdict, 1).verdict == "overturn"
