import pytest

from comity.errors import ComityError
from comity.policy import load_policy
from comity.tagger.normalise import normalise
from tests.chat import policy_with


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("labels = [", "is not TOML"),
        ('name = "empty"', "labels: Field required"),
        ("format = 2\nlabels.a.queue = 0.5", "format"),
        ("labels.a.quue = 0.5", "labels.a.quue: Extra inputs"),
        ("labels.a.sanction_with.b = 0.5", "`sanction_with` names 'b'"),
        ("labels.a.queue = 50", "labels.a.queue: .* less than or equal to 1"),
        ("labels.a = { queue = 0.9, sanction = 0.5 }", "a: `queue` is above `sanction`"),
        ("labels.a.queue = 0.5\nstrikes.burst = 10", 'strikes.burst: write a duration as "90s"'),
        ('labels.a.queue = 0.5\nstrikes.ladder = [{ kind = "mute" }]', "how long a mute `lasts`"),
        ("labels.a.queue = 0.5\nbrake.min_messages = 5", "brake.min_messages"),
        ('labels.a.queue = 0.5\noverrides = [{ lang = "de", labels.b.queue = 0.1 }]', "names 'b'"),
    ],
)
def test_a_wrong_file_gets_one_line_with_the_place(tmp_path, text, cause):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(ComityError, match=cause) as raised:
        load_policy(tmp_path / "p.toml")
    assert "\n" not in str(raised.value)


def test_a_rule_for_a_label_that_the_model_lacks_is_refused():
    policy = load_policy()
    policy.check_labels([label for label in policy.labels if label != "sexual"])
    with pytest.raises(ComityError, match="'threat', which the model does not score"):
        policy.check_labels(["refund", "greeting"])


def test_the_version_follows_the_rules_and_not_the_comments(tmp_path):
    plain = policy_with(tmp_path).version
    assert policy_with(tmp_path, "# a comment").version == plain
    assert policy_with(tmp_path, "[brake]\nshare = 0.5").version != plain
    override = '[[overrides]]\nlang = "de"\nlabels.insult = { %s }'
    never, same = (policy_with(tmp_path, override % rule) for rule in ('sanction = "never"', ""))
    assert never.version != same.version


def test_every_default_phrase_survives_normalising_and_every_exception_is_needed():
    rule = load_policy().self_harm
    assert [phrase for phrase in rule.phrases if not rule.is_in(normalise(phrase))] == []
    for other in rule.about_others:
        assert any(phrase in other for phrase in rule.phrases)
        assert not rule.is_in(normalise(other))
