"""One message, its scores and its sender's history, to a decision and a new history."""

from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from comity.policy.context import Bearing, weigh
from comity.policy.history import History, Incident, Outcome, Remembered, pseudonym
from comity.policy.ladder import action_for, add_strike, state_reasons, wording
from comity.policy.rules import LabelRule, Policy, shift
from comity.records import FORMAT, Decision, Message, Reason, moment

FIRST = 100
"""The priority of what cannot wait. Scores alone give at most 90."""

BRAKE = Reason("brake", "Too many senders are being sanctioned, so a moderator decides.")
SELF_HARM = Reason("self_harm", "The sender may be talking of harming themselves.")
STILL_SEVERE = Reason("still_severe", "It is severe without those words too, so it is withheld.")
ERASED = Reason("erased", "The sender's data was erased after this message was sent.")
UNREAD = {
    "too_long": Reason("too_long", "The text is too long to read whole."),
    "model_failed": Reason("model_failed", "The model could not score this text."),
}


class Evidence(NamedTuple):
    """A message and what the tagger made of it. `plain` is its text with disguises undone."""

    message: Message
    draft: Decision
    text: str
    plain: str
    span: tuple[int, int]
    problem: str | None
    besides_self_harm: dict[str, float] | None = None
    """The span's scores without its self-harm phrases, if the text has any."""


def draft(
    message: Message,
    scores: dict[str, float],
    labels: list[str],
    model: str,
    policy: str,
    now: datetime,
) -> Decision:
    """A plain pass: the whole decision below the floor, and the start of one above it."""
    return Decision(
        FORMAT,
        message.decision_id,
        0,
        message.id,
        message.sender_id,
        message.conversation_id,
        message.recipient_id,
        moment(message.sent_at),
        now,
        "pass",
        scores,
        labels,
        model,
        policy,
        False,
        False,
        message.surface,
        message.lang,
    )


def decide(
    evidence: Evidence,
    history: History,
    other_party: History | None,
    policy: Policy,
    *,
    braking: bool,
) -> Outcome:
    message, decision = evidence.message, evidence.draft
    scores, now = decision.scores, decision.decided_at.timestamp()
    history = history.advanced_to(min(message.sent_at, now), policy)
    rules = policy.rules_for(message.surface, message.lang)
    rules = {label: rule for label, rule in rules.items() if label in scores}
    bearing = weigh(message, scores, rules, history, other_party, policy)
    obvious, doubtful, reasons = _apply_thresholds(scores, rules, bearing, policy)

    self_harm = policy.self_harm.is_in(evidence.plain)
    nudge = any(rule.nudge and scores[label] >= rule.nudge for label, rule in rules.items())
    flagged = obvious + doubtful
    added: dict[str, float] = {}
    if not self_harm:
        history, added = _count(evidence, history, bearing, policy, flagged=bool(flagged))
    if not (flagged or evidence.problem):
        remembered = Remembered(FORMAT, replace(decision, nudge=nudge), history.clock, added)
        return Outcome(remembered, history)

    earned = bool(obvious) and not (self_harm or evidence.problem)
    severe = any(rules[label].severe for label in obvious)
    priority = round(90 * max((rules[k].weight * scores[k] for k in flagged), default=0))
    if evidence.problem:
        reasons.insert(0, UNREAD[evidence.problem])
        priority = max(priority, 50)
    if self_harm:
        # Adding such a phrase to a threat must not get the threat delivered.
        rest = evidence.besides_self_harm
        remaining = _apply_thresholds(rest, rules, bearing, policy)[0] if rest else []
        severe = any(rules[label].severe for label in remaining)
        reasons[:0] = [SELF_HARM, STILL_SEVERE] if severe else [SELF_HARM]
    if earned and braking:
        reasons.insert(0, BRAKE)
    decision = replace(decision, reasons=reasons, text=evidence.text, span=evidence.span)

    struck = add_strike(history, decision, history.clock, policy)
    if earned and not braking:
        history = struck
        action = action_for(history, now, policy, by_moderator=False)
        decision = replace(
            decision,
            route="sanction",
            action=action,
            block=True,
            history=history.standing(policy),
            priority=FIRST if action.ask_to_suspend else priority,
        )
        decision.statement = state_reasons(decision, action, obvious, policy, automated=True)
    else:
        block = bool(evidence.problem) or severe
        suggested = None if self_harm else action_for(struck, now, policy, by_moderator=True)
        decision = replace(
            decision,
            route="queue",
            suggested_action=suggested,
            block=block,
            nudge=nudge and not block,
            history=history.standing(policy),
            priority=FIRST if severe or self_harm else priority,
        )
    return Outcome(Remembered(FORMAT, decision, history.clock, added), history, earned)


def decide_erased(evidence: Evidence, policy: Policy) -> Decision:
    """With no text, and no sanction: nothing is remembered, so one could not be undone."""
    fresh = decide(evidence, History(), None, policy, braking=False).remembered.first
    if fresh.route == "pass":
        return fresh
    return replace(evidence.draft, route="queue", block=fresh.block, reasons=[ERASED], priority=0)


def _apply_thresholds(
    scores: dict[str, float], rules: dict[str, LabelRule], bearing: Bearing, policy: Policy
) -> tuple[list[str], list[str], list[Reason]]:
    """The labels that call for a sanction, those that call for a moderator, and why."""
    over: dict[str, list[str]] = {"sanction": [], "queue": []}
    reasons = []
    for label, rule in rules.items():
        backed = all(
            scores.get(other, 0) >= shift(limit, bearing.odds[label])
            for other, limit in rule.sanction_with.items()
        )
        for route, limit in (("sanction", backed and rule.sanction), ("queue", rule.queue)):
            if limit and scores[label] >= (threshold := shift(limit, bearing.odds[label])):
                words = (
                    f"Scored {scores[label]:.2f} for {wording([label], policy)}, "
                    f"and the {route} threshold is {threshold:.2f}."
                )
                reasons.append(Reason(f"{route}:{label}", words))
                over["queue" if bearing.shared_swearing else route].append(label)
                break
    return over["sanction"], over["queue"], reasons + bearing.reasons


def _count(
    evidence: Evidence, history: History, bearing: Bearing, policy: Policy, *, flagged: bool
) -> tuple[History, dict[str, float]]:
    """Add the scores to the counters. An edit adds only what its earlier versions did not."""
    message = evidence.message
    share = policy.context.shared_swearing_odds if bearing.shared_swearing else 1
    added = {}
    for label, floor in policy.floors.items():
        score = evidence.draft.scores.get(label, 0)
        amount = round(score * share - history.added_by(message.id, label), 4)
        if score >= floor and amount > 0:
            added[label] = amount
    incident = Incident(
        message.decision_id,
        message.id,
        history.clock,
        message.recipient_id and pseudonym(message.recipient_id),
        added,
        flagged and not bearing.shared_swearing,
        bearing.swore,
    )
    return history.counting(added, history.clock, policy).noting(incident), added
