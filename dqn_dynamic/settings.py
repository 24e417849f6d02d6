"""Typed settings, in sections, addressed by dotted keys."""

from collections.abc import Iterator, Mapping
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.fields import FieldInfo


def setting(default: Any, meaning: str, **limits: Any) -> Any:
    """A setting at its default is left out of a trial's identity, so a default never changes."""
    return Field(default, description=meaning, **limits)


def pluggable(kind: str, choices: list[str], meaning: str) -> Any:
    """Takes one of `choices`, by default the first, or a user's component of that kind."""
    return setting(choices[0], meaning, json_schema_extra={"kind": kind, "choices": choices})


def kind_of(field: FieldInfo) -> str | None:
    """The kind of user's component that a `pluggable` setting takes, or None for any other."""
    return _extra(field).get("kind")


def choices_of(field: FieldInfo) -> list[str]:
    """The built-in words that a setting takes, if it takes words."""
    literals = [choice for choice in get_args(field.annotation) if isinstance(choice, str)]
    return _extra(field).get("choices") or literals


def _extra(field: FieldInfo) -> dict[str, Any]:
    return field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}


class Section(BaseModel):
    """A group of settings, which are checked when it is made and never change."""

    # Unknown keys are the planner's to refuse: a stored config may hold any other learner's.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, strict=True, defer_build=True)

    def changed(self, **changes: Any) -> Self:
        """A copy with other values, which are not checked."""
        return self.model_copy(update=changes)

    @field_validator("*", mode="before")
    @classmethod
    def _whole_floats_are_ints(cls, value: Any) -> Any:
        """Lets `episodes=1e5` through; float settings turn the int back."""
        return int(value) if isinstance(value, float) and value.is_integer() else value


def declared(section: type[Section]) -> dict[str, FieldInfo]:
    """Every setting of a section and of those within it, by dotted key."""
    fields: dict[str, FieldInfo] = {}
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            fields |= {f"{name}.{key}": f for key, f in declared(type(field.default)).items()}
        elif field.description:
            fields[name] = field
    return fields


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf of nested mappings, with its dotted key."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nest(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Nested dicts from dotted keys: the reverse of `flatten`."""
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            if not isinstance(branch.get(section), dict):
                branch[section] = {}
            branch = branch[section]
        branch[name] = value
    return tree


def show(value: Any) -> str:
    """A value as an override would spell it."""
    if isinstance(value, list):
        return f"[{','.join(map(show, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
