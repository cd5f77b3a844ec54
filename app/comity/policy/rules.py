"""The policy file: its form, its checks, and the thresholds that it gives each message."""

import re
import tomllib
from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import product
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from comity.errors import ComityError

DEFAULT_POLICY = Path(__file__).with_name("default.toml")

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def _seconds(value: object) -> float:
    spelled = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", str(value))
    if not spelled:
        raise ValueError('write a duration as "90s", "10m", "1h" or "30d"')
    return float(spelled[1]) * _UNIT_SECONDS[spelled[2]]


Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0, le=100 * 365 * 86_400)]
Probability = Annotated[float, Field(gt=0, le=1)]
Phrase = Annotated[str, Field(pattern=r"\S.*\S")]
Threshold = Annotated[Probability | None, BeforeValidator(lambda v: None if v == "never" else v)]


def shift(threshold: float, odds: float) -> float:
    """The score that reaches `threshold` once its odds are multiplied by `odds`."""
    return threshold / (threshold + odds * (1 - threshold))


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Thresholds(_Section):
    nudge: Threshold = None
    queue: Threshold = None
    sanction: Threshold = None


class LabelRule(Thresholds):
    sanction_with: dict[str, Probability] = {}
    wording: str | None = None
    weight: Probability = 0.5
    severe: bool = False
    swearing: bool = False
    optional: bool = False

    def lowest(self, max_odds: float) -> float:
        flags = [shift(limit, max_odds) for limit in (self.queue, self.sanction) if limit]
        return min([*flags, self.nudge or float("inf")])


class Override(_Section):
    surface: str | None = None
    lang: str | None = None
    labels: dict[str, Thresholds]


class Context(_Section):
    half_life: Duration
    odds_per_point: Annotated[float, Field(ge=0)]
    odds_per_strike: Annotated[float, Field(ge=0)]
    max_odds: Annotated[float, Field(ge=1)]
    recent: Duration
    hounding_after: Annotated[int, Field(ge=1, le=32)]
    hounding_odds: Annotated[float, Field(ge=1)]
    spraying_after: Annotated[int, Field(ge=1, le=32)]
    spraying_odds: Annotated[float, Field(ge=1)]
    shared_swearing_odds: Probability


class Step(_Section):
    kind: Literal["warn", "mute", "suspend"]
    lasts: Duration | None = None
    ask_to_suspend: bool = False

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if self.kind != "warn" and self.lasts is None:
            raise ValueError(f"say how long a {self.kind} `lasts`")
        return self


class Strikes(_Section):
    burst: Duration
    last: Duration
    ladder: Annotated[list[Step], Field(min_length=1)]
    suspension_lasts: Duration


class Appeals(_Section):
    within: Duration
    how: str


class Brake(_Section):
    share: Probability
    window: Duration
    min_messages: Annotated[int, Field(ge=1000)]


class SelfHarm(_Section):
    phrases: list[Phrase]
    about_others: list[Phrase]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        # A phrase starts a word, but may be inflected. Only Latin letters are sure to mark words.
        others, own = (
            "|".join(re.escape(_fold_words(phrase)) for phrase in phrases) or "(?!)"
            for phrases in (self.about_others, self.phrases)
        )
        return re.compile(f"(?<![a-z0-9])(?:{others}|({own}))")

    def is_in(self, text: str) -> bool:
        return any(self._pattern.findall(_fold_words(text)))

    def removed_from(self, text: str) -> str:
        return self._pattern.sub(lambda found: " " if found[1] else found[0], _fold_words(text))


def _fold_words(text: str) -> str:
    return " ".join(text.casefold().replace("’", "'").split())


class Policy(_Section):
    format: Literal[1]
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
    labels: Annotated[dict[str, LabelRule], Field(min_length=1)]
    overrides: list[Override] = []
    context: Context
    strikes: Strikes
    appeals: Appeals
    brake: Brake
    self_harm: SelfHarm

    @model_validator(mode="after")
    def _check_thresholds(self) -> Self:
        for override in self.overrides:
            if not (override.surface or override.lang):
                raise ValueError("an override needs a `surface` or a `lang`")
            for label in override.labels.keys() - self.labels.keys():
                raise ValueError(f"an override names {label!r}, which is not in [labels]")
        for label, rule in self.labels.items():
            for other in rule.sanction_with.keys() - self.labels.keys():
                raise ValueError(
                    f"{label}: `sanction_with` names {other!r}, which is not in [labels]"
                )
        for place, rules in self._rules_by_place.items():
            for label, rule in rules.items():
                if rule.sanction and (rule.queue or 0) > rule.sanction:
                    where = "".join(f" for {name}" for name in place if name)
                    raise ValueError(f"{label}: `queue` is above `sanction`{where}")
        return self

    @cached_property
    def version(self) -> str:
        content = self.model_dump_json(exclude_unset=True).encode()
        return f"{self.name}-{blake2b(content, digest_size=4).hexdigest()}"

    @cached_property
    def floors(self) -> dict[str, float]:
        """For each label, the lowest threshold that any place and history can produce."""
        places = self._rules_by_place.values()
        return {
            label: min(rules[label].lowest(self.context.max_odds) for rules in places)
            for label in self.labels
        }

    @property
    def floor(self) -> float:
        return min(1.0, *self.floors.values())

    @property
    def history_lasts(self) -> float:
        return max(self.appeals.within, self.strikes.last)

    def rules_for(self, surface: str | None, lang: str | None) -> dict[str, LabelRule]:
        """`pt-BR` takes the overrides of `pt` too."""
        rules = self._rules_by_place
        surface, lang = _fold(surface), _fold(lang)
        while (None, lang) not in rules:
            lang = (lang or "").rpartition("-")[0] or None
        return rules.get((surface, lang)) or rules[None, lang]

    @cached_property
    def _rules_by_place(self) -> dict[tuple[str | None, str | None], dict[str, LabelRule]]:
        surfaces = {None} | {_fold(override.surface) for override in self.overrides}
        langs = {None} | {_fold(override.lang) for override in self.overrides}
        return {place: self._merge(*place) for place in product(surfaces, langs)}

    def _merge(self, surface: str | None, lang: str | None) -> dict[str, LabelRule]:
        rules = dict(self.labels)
        for override in self.overrides:
            in_lang = not override.lang or f"{lang}-".startswith(f"{_fold(override.lang)}-")
            if in_lang and _fold(override.surface) in (None, surface):
                for label, changed in override.labels.items():
                    update = changed.model_dump(exclude_unset=True)
                    rules[label] = rules[label].model_copy(update=update)
        return rules

    def check_labels(self, model_labels: Sequence[str]) -> None:
        """A misspelt label would otherwise turn its rule off in silence."""
        for label, rule in self.labels.items():
            if label not in model_labels and not rule.optional:
                raise ComityError(
                    f"policy {self.name!r} has a rule for {label!r}, which the model does not "
                    f"score: set COMITY_POLICY to a policy for {', '.join(model_labels):.200}"
                )


def _fold(name: str | None) -> str | None:
    return name.casefold().replace("_", "-") if name else None


def load_policy(path: Path | None = None) -> Policy:
    """A file gives its own labels; any other setting that it leaves out is the default's."""
    path = path or DEFAULT_POLICY
    defaults, given = _read(DEFAULT_POLICY), _read(path)
    del defaults["labels"]
    merged = defaults | {"name": "custom"} | given
    for section, default in defaults.items():
        if isinstance(default, dict) and isinstance(own := given.get(section), dict):
            merged[section] = default | own
    try:
        return Policy.model_validate(merged)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        cause = fault["msg"].removeprefix("Value error, ")
        raise ComityError(": ".join(filter(None, (f"policy {path}", where, cause)))) from None


def _read(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ComityError(f"cannot read policy {path}: {error.strerror}") from None
    except ValueError as error:
        raise ComityError(f"policy {path} is not TOML in UTF-8: {error}") from None
