"""How a moderator's verdict, or a recipient's report, revises a decision."""

from msgspec.structs import replace

from comity.policy.decide import FIRST, SELF_HARM, UNREAD, Evidence
from comity.policy.history import History, Outcome, Remembered
from comity.policy.ladder import action_for, add_strike, remove_strike, state_reasons, suspension
from comity.policy.rules import Policy
from comity.records import FORMAT, Action, Decision, Reason, Verdict, latest_correction, moment

APPEAL = Reason("appeal", "The sender appealed.")
REPORTED = Reason("reported", "The recipient reported this. The text is unverified.")
CONFIRMED = Reason("confirmed", "A moderator confirmed it.")
OVERTURNED = Reason("overturned", "A moderator overturned it.")

_MAX_VERDICTS = 20
_REPORT_PRIORITY = 40


def apply_verdict(
    verdict: Verdict, remembered: Remembered, history: History, now: float, policy: Policy
) -> Outcome | None:
    """None for a repeat, and for a verdict older than one already applied."""
    verdict = replace(verdict, note=None)
    earlier = remembered.verdicts
    if verdict in earlier or (earlier and verdict.decided_at < earlier[-1].decided_at):
        return None
    remembered = replace(remembered, verdicts=(*earlier, verdict)[-_MAX_VERDICTS:])
    if verdict.verdict == "appeal":
        return Outcome(_appeal(remembered, now), history)
    # A moderator who names labels is saying that the self-harm phrase hid real abuse.
    spared = remembered.first.has_reason(SELF_HARM.code) and not verdict.labels
    if verdict.verdict == "overturn" or (spared and not remembered.latest.standing_action):
        return _overturn(verdict, remembered, history, now, policy)
    return _confirm(verdict, remembered, history, now, policy)


def _appeal(remembered: Remembered, now: float) -> Remembered:
    latest = remembered.latest
    if latest.route == "queue":
        return remembered
    standing = latest.standing_action
    reopened = replace(_revision(remembered, APPEAL, now), route="queue", priority=FIRST)
    return replace(remembered, revised=replace(reopened, suggested_action=standing))


def _confirm(
    verdict: Verdict, remembered: Remembered, history: History, now: float, policy: Policy
) -> Outcome:
    latest = remembered.latest
    labels = latest_correction(remembered.verdicts, "confirm") or remembered.first.flagged_labels
    added = {label: 1.0 for label in labels if label in policy.labels}
    history = history.counting(remembered.added, remembered.at, policy, sign=-1)
    history = history.advanced_to(remembered.at, policy).counting(added, remembered.at, policy)
    remembered = replace(remembered, added=added)

    action = latest.standing_action
    if action is None:
        history = add_strike(history, latest, remembered.at, policy)
        action = action_for(history, now, policy, by_moderator=True)
    elif latest.route == "queue":  # A lost appeal ends the matter, and never makes it worse.
        action = replace(action, ask_to_suspend=False)
    elif action.ask_to_suspend:
        action = suspension(now, policy)
    else:
        return Outcome(remembered, history)

    decision = replace(
        _revision(remembered, CONFIRMED, now),
        route="sanction",
        action=action,
        block=True,
        labels=labels,
        history=history.standing(policy),
    )
    decision.statement = state_reasons(decision, action, labels, policy, automated=False)
    return Outcome(replace(remembered, revised=decision), history)


def _overturn(
    verdict: Verdict, remembered: Remembered, history: History, now: float, policy: Policy
) -> Outcome:
    latest = remembered.latest
    history = history.counting(remembered.added, remembered.at, policy, sign=-1)
    history = replace(
        remove_strike(history, latest.decision_id),
        incidents=tuple(i for i in history.incidents if i.decision_id != latest.decision_id),
    )
    remembered = replace(remembered, added={})
    if latest.route != "queue" and not latest.standing_action:
        return Outcome(remembered, history)

    decision = replace(
        _revision(remembered, OVERTURNED, now), block=False, labels=verdict.labels or []
    )
    if latest.action:
        lift = Action("lift", None)
        decision = replace(
            decision, route="sanction", action=lift, history=history.standing(policy)
        )
        decision.statement = state_reasons(decision, lift, [], policy, automated=False)
    else:
        decision = replace(
            decision, route="pass", text=None, span=None, reasons=None, history=None, priority=None
        )
    return Outcome(replace(remembered, revised=decision), history)


def report(
    evidence: Evidence, known: Remembered | None, history: History, policy: Policy
) -> Outcome | None:
    """Queue a message that passed. None if it was flagged, or a moderator has judged it.

    The text is the reporter's word, so it adds to no counter until a moderator confirms it.
    """
    if known and (known.latest.route != "pass" or known.verdicts):
        return None
    passed = known.first if known else evidence.draft
    reasons = [REPORTED]
    if evidence.problem:
        reasons.append(UNREAD[evidence.problem])
    if policy.self_harm.is_in(evidence.plain):
        reasons.append(SELF_HARM)
    decision = replace(
        passed,
        revision=passed.revision + 1,
        decided_at=evidence.draft.decided_at,
        route="queue",
        nudge=False,
        reasons=reasons,
        text=evidence.text,
        span=evidence.span,
        priority=_REPORT_PRIORITY,
    )
    if known:
        return Outcome(replace(known, first=decision), history)
    at = min(evidence.message.sent_at, decision.decided_at.timestamp())
    return Outcome(Remembered(FORMAT, decision, at, {}, only_reported=True), history)


def after_report(outcome: Outcome, reported: Decision) -> Outcome:
    """The policy's outcome for a message that was reported first. A pass leaves the case open."""
    own = outcome.remembered.first
    decision = reported if own.route == "pass" else replace(own, revision=reported.revision + 1)
    return outcome._replace(remembered=replace(outcome.remembered, first=decision))


def _revision(remembered: Remembered, reason: Reason, now: float) -> Decision:
    first, latest = remembered.first, remembered.latest
    return replace(
        latest,
        revision=latest.revision + 1,
        decided_at=moment(now),
        nudge=False,
        suggested_action=None,
        reasons=[reason, *(first.reasons or ())],
        text=first.text,
        span=first.span,
        priority=first.priority,
    )
