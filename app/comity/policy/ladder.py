"""Strikes, the sanction that each brings, and the statement that explains it."""

from msgspec.structs import replace

from comity.policy.history import History, Strike
from comity.policy.rules import Policy
from comity.records import Action, Decision, Statement, moment

# A history is read and written whole, and a sender whom nobody stops would grow it for ever.
_MAX_STRIKES = 100
_MAX_MESSAGES_PER_STRIKE = 50


def add_strike(history: History, decision: Decision, at: float, policy: Policy) -> History:
    """An edit shares its message's strike, and a burst shares its first message's."""
    strikes = list(history.strikes)
    edited = [s for s in strikes if decision.message_id in s.messages.values()]
    burst = [s for s in strikes if abs(at - s.at) < policy.strikes.burst]
    support = {decision.decision_id: decision.message_id}
    shared = next(iter(edited + burst), None)
    if shared is None:
        strikes = sorted([*strikes, Strike(at, support)], key=lambda s: s.at)[-_MAX_STRIKES:]
    elif len(shared.messages) < _MAX_MESSAGES_PER_STRIKE:
        strikes[strikes.index(shared)] = Strike(shared.at, shared.messages | support)
    return replace(history, strikes=tuple(strikes))


def remove_strike(history: History, decision_id: str) -> History:
    strikes = (
        Strike(strike.at, {k: v for k, v in strike.messages.items() if k != decision_id})
        for strike in history.strikes
    )
    return replace(history, strikes=tuple(strike for strike in strikes if strike.messages))


def action_for(history: History, now: float, policy: Policy, *, by_moderator: bool) -> Action:
    """The step of the ladder that a history has reached."""
    ladder = policy.strikes.ladder
    step = ladder[min(max(history.strike_count(policy), 1), len(ladder)) - 1]
    if step.ask_to_suspend and by_moderator:
        return suspension(now, policy)
    return Action(step.kind, moment(now + step.lasts) if step.lasts else None, step.ask_to_suspend)


def suspension(now: float, policy: Policy) -> Action:
    return Action("suspend", moment(now + policy.strikes.suspension_lasts))


def wording(labels: list[str], policy: Policy) -> str:
    rules = policy.labels
    return " and ".join((label in rules and rules[label].wording) or label for label in labels)


def state_reasons(
    decision: Decision, action: Action, labels: list[str], policy: Policy, *, automated: bool
) -> Statement:
    until = f" until {action.expires_at:%Y-%m-%d %H:%M} UTC" if action.expires_at else ""
    measure = {
        "warn": "Your message was withheld, and you have been warned.",
        "mute": f"Your message was withheld, and you cannot send messages{until}.",
        "suspend": f"Your message was withheld, and your account is suspended{until}.",
        "lift": "The sanction for this message is lifted, and no longer counts against you.",
    }[action.kind]
    judge = "An automated check" if automated else "A moderator"
    message = f"your message of {decision.sent_at:%Y-%m-%d %H:%M} UTC"
    if action.kind == "lift":
        facts = f"{judge} found that {message} broke no rule."
        return Statement(measure, facts, "None.", automated, "There is nothing to appeal.")
    offence = wording(labels, policy) or "abuse"
    strikes = decision.history.strikes if decision.history else 1
    return Statement(
        measure,
        f"{judge} found {offence} in {message}. Strikes on your record: {strikes}.",
        f"Messages may not contain {offence} (policy {policy.version}).",
        automated,
        f"{policy.appeals.how} Decision id: {decision.decision_id}.",
    )
