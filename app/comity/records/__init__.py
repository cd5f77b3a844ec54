"""What travels on the topics: messages and verdicts in, decisions and dead letters out."""

from comity.records.dead_letter import DeadLetter
from comity.records.decision import (
    Action,
    Decision,
    EarlierMessage,
    Reason,
    Route,
    Standing,
    Statement,
)
from comity.records.message import Message, MessageEvent, MessageParser
from comity.records.verdict import Verdict, VerdictEvent, latest_correction, parse_verdict
from comity.records.wire import FORMAT, BadRecord, encode, moment

__all__ = [
    "FORMAT",
    "Action",
    "BadRecord",
    "DeadLetter",
    "Decision",
    "EarlierMessage",
    "Message",
    "MessageEvent",
    "MessageParser",
    "Reason",
    "Route",
    "Standing",
    "Statement",
    "Verdict",
    "VerdictEvent",
    "encode",
    "latest_correction",
    "moment",
    "parse_verdict",
]
