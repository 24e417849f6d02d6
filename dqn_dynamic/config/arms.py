"""From one value of each axis to an arm, under a name that is true of it."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from dqn_dynamic.component import BASELINE, Config
from dqn_dynamic.config.composition import Composer, ConfFiles, resolve
from dqn_dynamic.config.files import Entry, Layer, SweepFile, refusal
from dqn_dynamic.config.identity import is_read_by_training
from dqn_dynamic.config.own_code import OwnCode
from dqn_dynamic.config.phases import changed_key, with_phases
from dqn_dynamic.config.plan import Arm
from dqn_dynamic.errors import BadInput, suggest
from dqn_dynamic.registry import COMPONENTS, SETTINGS, parse_config
from dqn_dynamic.settings import nest, show

_MAX_VARIANT_NAME = 100
_DEFAULTS = {key: Entry(field.default, "the default") for key, field in SETTINGS.items()}
_SECTIONS = {key.partition(".")[0] for key in SETTINGS if "." in key} | {"phases"}


@dataclass(frozen=True)
class ArmDraft:
    """A point's config, before it is known which name suits it among the other arms."""

    config: Config
    choices: dict[str, Any]
    read_keys: set[str]  # the keys that made a difference to it
    # Where it is not what its variant's name says: its value, or None if it does not read the key.
    departures: dict[str, Any]

    def arm(self, shown_anyway: set[str]) -> Arm:
        """The arm, with its departures in its name, except those that its label shows anyway."""
        left = {key: value for key, value in self.departures.items() if key not in shown_anyway}
        changed = ", ".join(f"{k}={show(v)}" for k, v in left.items() if v is not None)
        lost = ", ".join(key for key, value in left.items() if value is None)
        name = self.config.variant
        if changed:
            name += f" with {changed}"
        if lost:
            name += f" without {lost}"
        return Arm.of(self.config.changed(variant=name), self.choices)


class ArmMaker:
    """Composes and validates the config of each point of a sweep."""

    def __init__(self, sweep: SweepFile, composer: Composer, code: OwnCode) -> None:
        self._code = code
        self._sweep = sweep
        self._composer = composer
        self._files = composer.files
        self._shipped = Composer(ConfFiles(None, {}), "config")
        self._known = SETTINGS.keys() | code.defaults.keys()
        self._groups: dict[str, bool] = {}

    def options(self, key: str) -> list[str]:
        """What can be chosen for a group. It is empty for any other key."""
        own = self._sweep.variants if key == "variant" else ()
        return sorted({*self._files.options(key), *own}) if self.is_group(key) else []

    def is_group(self, key: str) -> bool:
        if key not in self._groups:
            self._groups[key] = self._files.is_group(key)
        return self._groups[key]

    def make(self, point: Layer) -> ArmDraft:
        """The sweep's settings, its variant's entry and its axes are overrides, in that order."""
        chosen = (self._sweep.settings | point).get("variant")
        name = self._checked_name(chosen) if chosen and chosen.value is not None else None
        entry = self._sweep.variants.get(name or "", {})
        overrides = self._sweep.settings | entry | point
        groups = {key: value for key, value in overrides.items() if self.is_group(key)}
        has_file = not name or self._files.has(f"variant/{name}")
        if chosen:
            groups["variant"] = replace(chosen, value=name if has_file else None)
        composed = self._composer.compose(groups)
        name = name or composed.choices.get("variant") or BASELINE

        values = composed.values | {k: v for k, v in overrides.items() if k not in groups}
        for kind in COMPONENTS:
            if composed.choices.get(kind) and kind not in values:
                raise BadInput(
                    f"{kind}/{composed.choices[kind]}.yaml does not say which {kind} it sets up. "
                    f"Start it with `defaults: [NAME]`, for one of {', '.join(COMPONENTS[kind])}."
                )
        values, referred = resolve(
            _DEFAULTS | self._code.defaults | values | {"variant": Entry(name, "variant")}
        )
        self._check_keys(values, {key.partition(".")[0] for key in referred} | composed.anchors)
        config = with_phases(values, self._configured, self._code.rule_settings())

        settings = config.effective()
        choices: dict[str, Any] = {
            k: v for k, v in composed.choices.items() if k != "variant" and v is not None
        }
        choices |= {k: v.value for k, v in groups.items() if isinstance(v.value, list)}
        helpers = [key for key in point if changed_key(key) not in self._known | groups.keys()]
        choices |= {key: values[key].value for key in helpers}
        meaning = self._meaning_of(name, composed.variant) if has_file else {}
        departures = {
            key: (settings | choices).get(key)
            for key, said in (entry | meaning).items()
            if is_read_by_training(key)
            and "${" not in str(said.value)
            and (key in settings or (key in meaning and said.value is True))
            and (settings | choices).get(key) != said.value
        }
        for key in sorted(settings.keys() - self._known - entry.keys()):  # those of the phases
            if (said := meaning.get(changed_key(key))) and said.value != settings[key]:
                departures[key] = settings[key]
        own_choices = {key: value for key, value in choices.items() if settings.get(key) != value}
        return ArmDraft(config, own_choices, {*settings, *groups, *referred}, departures)

    def _configured(self, values: Layer) -> Config:
        config = _validated(values)
        own = self._code.used_by(config, values)
        if facts := self._code.game_facts(config.changed(own=own)):
            config = _validated(values, facts=facts)  # Other settings may not fit this game.
        return config.changed(own=own)

    def _checked_name(self, choice: Entry) -> str:
        name = str(choice.value)
        if isinstance(choice.value, list):
            raise BadInput(f"{choice.origin}: to combine variants, write one with `defaults:`.")
        if not name.isprintable() or not 0 < len(name) <= _MAX_VARIANT_NAME:
            raise BadInput(f"{name[:20]!r}: a variant's name has 1 to {_MAX_VARIANT_NAME} letters.")
        if name not in self._sweep.variants and not self._files.has(f"variant/{name}"):
            hint = suggest(name, self.options("variant"))
            raise BadInput(f"{choice.origin}: there is no variant {name}. {hint}")
        return name

    def _meaning_of(self, name: str, own: Layer) -> Layer:
        """What a reader takes the name to mean: a shipped name keeps the shipped meaning."""

        def as_shipped(variant: str) -> Layer:
            return self._shipped.compose({"variant": Entry(variant, "")}).variant

        is_shipped = self._shipped.files.has(f"variant/{name}")
        baseline = as_shipped(BASELINE)
        return own | baseline | as_shipped(name) if is_shipped else baseline | own

    def _check_keys(self, values: Layer, helpers: set[str]) -> None:
        """Keys of the user's own are for interpolations and aliases to refer to."""
        for typed_key, entry in values.items():
            key = changed_key(typed_key)
            head, _, rest = key.partition(".")
            if key in self._known or (head in helpers - _SECTIONS) or entry.value == {}:
                continue
            if key != typed_key and self.is_group(key):
                raise BadInput(f"{entry.origin}: a phase can change settings, but not {key}.")
            if head == "phases":
                raise BadInput(f"{entry.origin}: write a phase's key as phases.5000.q.epsilon.")
            if rest in SETTINGS and self.is_group(head):
                raise BadInput(f"{entry.origin}: to set {rest}, begin with `# @package _global_`.")
            hint = suggest(key, {*self._known, *self._files.groups()})
            if not hint.endswith("?"):
                hint = "`dqn-dynamic settings` lists them."
            raise BadInput(f"{entry.origin}: there is no setting {key}. {hint}")


def _validated(values: Layer, **more: Any) -> Config:
    settings = {key: entry.value for key, entry in values.items() if key in SETTINGS}
    try:
        return parse_config(nest(settings) | more)
    except ValidationError as error:
        raise refusal(error, values) from None
