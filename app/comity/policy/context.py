"""How a sender's history, and the other party's, bear on one message."""

from typing import NamedTuple

from comity.policy.history import History, pseudonym
from comity.policy.rules import LabelRule, Policy
from comity.records import Message, Reason


class Bearing(NamedTuple):
    """`odds` multiplies each label's odds. `swore` means swearing with nothing severe."""

    odds: dict[str, float]
    reasons: list[Reason]
    swore: bool
    shared_swearing: bool


def weigh(
    message: Message,
    scores: dict[str, float],
    rules: dict[str, LabelRule],
    history: History,
    other_party: History | None,
    policy: Policy,
) -> Bearing:
    context = policy.context
    reasons = []
    strikes = history.strike_count(policy)
    if strikes and context.odds_per_strike:
        counted = "a strike" if strikes == 1 else f"{strikes} strikes"
        reasons.append(Reason("strikes", f"The sender already has {counted}."))
    # Mending a typo must not make a message count against itself.
    points = {
        label: max(count - history.added_by(message.id, label), 0)
        for label, count in history.counters.items()
    }
    if context.odds_per_point and any(points.get(label, 0) >= 0.1 for label in rules):
        reasons.append(Reason("counters", "The sender's recent messages scored high too."))

    pattern = 1.0
    target = message.recipient_id and pseudonym(message.recipient_id)
    aimed = {i.message_id: i.target for i in history.incidents if i.flagged and i.target}
    aimed.pop(message.id, None)
    if (again := list(aimed.values()).count(target or "")) >= context.hounding_after:
        pattern *= context.hounding_odds
        reasons.append(Reason("hounding", f"{again} flagged messages just went to this person."))
    if (others := len(set(aimed.values()) - {target})) >= context.spraying_after:
        pattern *= context.spraying_odds
        reasons.append(Reason("spraying", f"Flagged messages just went to {others} other people."))

    odds = {}
    for label in rules:
        record = context.odds_per_strike * strikes
        record += context.odds_per_point * points.get(label, 0)
        odds[label] = min((1 + record) * pattern, context.max_odds)

    noticed = [rule for label, rule in rules.items() if scores[label] >= rule.lowest(odds[label])]
    swore = any(rule.swearing for rule in noticed) and not any(rule.severe for rule in noticed)
    shared = (
        swore
        and _swore_back(other_party, message, history.clock, policy)
        and not _was_severe_to(target, history, rules)
    )
    if shared:
        odds = {label: factor * context.shared_swearing_odds for label, factor in odds.items()}
        reasons.append(Reason("shared_swearing", "Both sides are swearing, which counts for less."))
    return Bearing(odds, reasons, swore, shared)


def _swore_back(other_party: History | None, message: Message, at: float, policy: Policy) -> bool:
    if other_party is None or message.recipient_id == message.sender_id:
        return False
    sender = pseudonym(message.sender_id)
    return any(
        incident.swore and incident.target == sender
        for incident in other_party.incidents
        if abs(at - incident.at) < policy.context.recent
    )


def _was_severe_to(target: str | None, history: History, rules: dict[str, LabelRule]) -> bool:
    """Someone who swears back at a threat has not joined in banter."""
    return any(
        rule.severe and incident.added.get(label, 0) >= rule.lowest(1)
        for incident in history.incidents
        if incident.flagged and incident.target == target
        for label, rule in rules.items()
    )
