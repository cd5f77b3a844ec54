"""From a batch of scores to passes, and to evidence for the few messages at or over the floor."""

from collections.abc import Sequence

import numpy as np

from comity.policy import Evidence, Policy, draft
from comity.records import Decision, Message, moment
from comity.settings import Settings
from comity.tagger.normalise import normalise
from comity.tagger.tagger import MAX_TEXT_CHARACTERS, Scores, Tagger

_SCORE_DIGITS = 4


def load_tagger(settings: Settings, *policies: Policy) -> Tagger:
    """A tagger that stops early only where these policies would pass a message anyway."""
    floor = min(policy.floor for policy in policies)
    return Tagger(settings.model, device=settings.device, threads=settings.threads, floor=floor)


class Drafter:
    def __init__(self, tagger: Tagger, policy: Policy) -> None:
        policy.check_labels(tagger.labels)
        self._labels, self._model, self._policy = tagger.labels, tagger.version, policy.version
        self._tagger, self._self_harm = tagger, policy.self_harm
        self._thresholds = np.array([tagger.thresholds[label] for label in tagger.labels])
        self._floors = np.array([policy.floors.get(label, np.inf) for label in tagger.labels])

    def draft(
        self, messages: Sequence[Message], scores: Scores, now: float
    ) -> tuple[list[Decision], dict[int, Evidence]]:
        # Rounded first, so that the published scores are the very ones that decided.
        values = scores.values.astype(np.float64).round(_SCORE_DIGITS)
        labels, model, policy, decided_at = self._labels, self._model, self._policy, moment(now)
        passes = [
            draft(message, dict(zip(labels, row, strict=False)), [], model, policy, decided_at)
            for message, row in zip(messages, values.tolist(), strict=True)
        ]
        for row, column in np.argwhere(values >= self._thresholds).tolist():
            passes[row].labels.append(labels[column])
        over_floor = np.flatnonzero((values >= self._floors).any(axis=1)).tolist()
        rows = sorted({*over_floor, *scores.problems})
        cases = {row: gather_evidence(messages[row], passes[row], scores, row) for row in rows}
        return passes, cases | self._score_besides_self_harm(cases)

    def _score_besides_self_harm(self, cases: dict[int, Evidence]) -> dict[int, Evidence]:
        """Only the span is scored again, since the caller's event loop waits for it."""
        rests = {
            row: self._self_harm.removed_from(normalise(case.text[slice(*case.span)]))
            for row, case in cases.items()
            if self._self_harm.is_in(case.plain)
        }
        tagged = self._tagger.tag([*rests.values()]) if rests else []
        return {
            row: cases[row]._replace(besides_self_harm=tags.scores)
            for row, tags in zip(rests, tagged, strict=True)
        }


def gather_evidence(message: Message, passed: Decision, scores: Scores, row: int) -> Evidence:
    text = message.text[:MAX_TEXT_CHARACTERS]
    problem = scores.problems.get(row)
    return Evidence(message, passed, text, normalise(text), scores.span(row), problem)
