"""From a message, its scores and a history to a decision. Pure: no I/O and no clock."""

from comity.policy.brake import Tally
from comity.policy.decide import ERASED, Evidence, decide, decide_erased, draft
from comity.policy.history import History, Outcome, Remembered, pseudonym
from comity.policy.rules import Policy, load_policy
from comity.policy.verdicts import APPEAL, REPORTED, after_report, apply_verdict, report

__all__ = [
    "APPEAL",
    "ERASED",
    "REPORTED",
    "Evidence",
    "History",
    "Outcome",
    "Policy",
    "Remembered",
    "Tally",
    "after_report",
    "apply_verdict",
    "decide",
    "decide_erased",
    "draft",
    "load_policy",
    "pseudonym",
    "report",
]
