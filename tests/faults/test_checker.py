"""Each of the checker's promises can fail."""

import pytest
from msgspec.structs import replace

from comity.policy import History
from comity.policy.history import Strike
from comity.records import Action, moment
from tests.faults.checker import Observed, Published, compare
from tests.faults.script import Expected

MUTE = Published("m1", "d1", 0, "sanction", Action("mute", moment(3600)))
LIFT = replace(MUTE, revision=1, action=Action("lift", None))
STRIKE = Strike(0, {"d1": "m1"})
HISTORY = History(counters={"insult": 0.99}, strikes=(STRIKE,))
EXPECTED = Expected(
    revisions={"m1": {0: ("sanction", "mute"), 1: ("sanction", "lift")}},
    dead_letters={b"poison"},
    strikes={"sam": {0}},
    insults={"sam": [(0, 0.99)]},
)
RIGHT = {"decisions": {MUTE, LIFT}, "dead_letters": {b"poison"}, "histories": {"sam": HISTORY}}


def with_another(**changes):
    return {"decisions": {MUTE, LIFT, replace(MUTE, **changes)}}


@pytest.mark.parametrize(
    ("change", "promise"),
    [
        ({"decisions": {LIFT}}, "lost"),
        ({"decisions": {MUTE}}, "lost"),
        (with_another(decision_id="d2"), "repeats differ"),
        (with_another(route="queue"), "repeats differ"),
        (with_another(action=Action("mute", moment(3601))), "repeats differ"),
        (with_another(revision=2), "wrong outcome"),
        (with_another(message_id="ghost"), "decided but never sent"),
        ({"misrouted": ["m1"]}, "on the wrong topic"),
        ({"dead_letters": set()}, "wrong dead letters"),
        ({"histories": {"sam": replace(HISTORY, strikes=(STRIKE, STRIKE))}}, "wrong strikes"),
        ({"histories": {"sam": replace(HISTORY, counters={"insult": 1.98})}}, "wrong counter"),
        ({"lag": 1}, "lag"),
    ],
)
def test_one_wrong_detail_breaks_its_promise(change, promise):
    assert compare(EXPECTED, Observed(**RIGHT)) == {}
    assert promise in compare(EXPECTED, Observed(**RIGHT | change))
