"""Turn plain data into a ClusterConfig, with every problem worded for the user."""

import copy
import types
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from .findings import Finding, Key, choose_from, dotted, shown
from .schema import ClusterConfig
from .values import walk

RULE = "invalid-config"
_EXPECTED = {
    "int_type": "a whole number, without quotes",
    "float_type": "a number, without quotes",
    "bool_type": "true or false, without quotes",
    "tuple_type": "a list, such as [a, b]",
    "dict_type": "a map of keys and values",
    "model_type": "a map of keys and values",
    "string_too_short": "some text, or leave the key out",
    "too_short": "at least one entry",
}
# Stand in for a broken required key, so that the rest of the stack can still be checked.
_STAND_INS: dict[Key, Any] = {("name",): "unnamed", ("kubernetes",): "99.0"}
_REPAIRS = 6


def parse_config(data: Any, written: Mapping[Key, str] | None = None) -> tuple[ClusterConfig | None, list[Finding]]:
    """The config and its problems. With problems, the config is what is left without the broken keys."""
    findings = [
        Finding(
            RULE,
            "A `secure:` value here would reach Pulumi's state in clear text. "
            "Put it in a Kubernetes Secret and name that Secret instead.",
            path,
        )
        for path, value in walk(data)
        if isinstance(value, dict) and set(value) == {"secure"}
    ]
    secrets = {finding.key for finding in findings}
    remainder = copy.deepcopy(data)
    for attempt in range(_REPAIRS):
        try:
            return ClusterConfig.model_validate(remainder, by_name=False), findings
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        if attempt == 0:
            described = (_describe(error, data, written or {}) for error in errors if not _is_echo(error, errors))
            findings += [found for found in described if found.key not in secrets and found.key[:-1] not in secrets]
        if not all([_drop(remainder, error) for error in errors]):  # noqa: C419 - every error must be dropped
            break
    return None, findings


def _is_echo(error: ErrorDetails, errors: list[ErrorDetails]) -> bool:
    """A list whose only entry is wrong is also reported as too short."""
    place = error["loc"]
    return error["type"] == "too_short" and any(other["loc"][:-1] == place for other in errors)


def _as_written(data: Any, place: Key) -> Key:
    """The part of an error's path that the user wrote, leaving out what a shorthand added."""
    for depth, part in enumerate(place):
        if part not in (range(len(data)) if isinstance(data, list) else data if isinstance(data, dict) else ()):
            return place[:depth]
        data = _value_at(data, (part,))
    return place


def _describe(error: ErrorDetails, data: Any, written: Mapping[Key, str]) -> Finding:
    place, kind, found = error["loc"], error["type"], error["input"]
    if kind == "missing":
        about = _model_at(place[:-1]).model_fields
        description = next(info.description for info in about.values() if info.alias == place[-1])
        return Finding(RULE, f"This key is missing. Add it. {description}", place)
    if kind == "extra_forbidden":
        model = _model_at(place[:-1])
        names = [info.alias or name for name, info in model.model_fields.items()]
        hint = " For a release that someone else installs, put it under `existing`." if _is_whereabouts(place) else ""
        return Finding(RULE, f"Unknown key {shown(place[-1])}. {choose_from(place[-1], names)}{hint}", place)
    key = _as_written(data, place)
    text = written.get(key) or shown(found)
    if kind == "string_type" and isinstance(found, int | float):
        reading = "" if text == shown(found) else f", which Pulumi reads as {shown(found)}"
        lost = "" if key in written or not isinstance(found, float) else " (as you meant it: Pulumi drops a final 0)"
        return Finding(RULE, f'Found {text} without quotes{reading}. Write it in quotes: "{text}"{lost}.', key)
    if kind == "literal_error":
        advice = choose_from(found, get_args(_annotation_at(place)))
    elif kind == "value_error":
        advice = str(error.get("ctx", {}).get("error"))
    elif kind in _EXPECTED or kind == "string_type":
        advice = f"Write {_EXPECTED.get(kind, 'text')}."
    else:
        advice = error["msg"].replace("Input should be", "Write a value") + "."
    return Finding(RULE, f"Found {'nothing' if found is None else text}. {advice}", key)


def _is_whereabouts(place: Key) -> bool:
    return len(place) == 3 and place[0] == "charts" and place[2] in ("namespace", "release", "labels", "url")


def _bare(annotation: Any) -> Any:
    while get_origin(annotation) in (Annotated, Union, types.UnionType):
        annotation = get_args(annotation)[0]
    return annotation


def _annotation_at(place: Key) -> Any:
    annotation: Any = ClusterConfig
    for part in place:
        if get_origin(annotation) in (dict, tuple):
            annotation = get_args(annotation)[get_origin(annotation) is dict]
        elif get_origin(annotation) is not Literal:
            annotation = next(info.annotation for info in annotation.model_fields.values() if info.alias == part)
        annotation = _bare(annotation)
    return annotation


def _model_at(place: Key) -> type[BaseModel]:
    model = _annotation_at(place)
    assert issubclass(model, BaseModel), dotted(place)
    return model


def _drop(data: Any, error: ErrorDetails) -> bool:
    """Remove what the error is about. False when nothing useful would be left."""
    if error["loc"] in _STAND_INS and isinstance(data, dict):
        data[error["loc"][0]] = _STAND_INS[error["loc"]]
        return True
    place = _as_written(data, error["loc"])
    if place != error["loc"] and error["type"] != "missing" and isinstance(_value_at(data, place), dict):
        return True  # Already gone, with an earlier error.
    while place and isinstance(place[-1], int):
        place = place[:-1]
    if not place:
        return False
    del _value_at(data, place[:-1])[place[-1]]
    return True


def _value_at(data: Any, place: Key) -> Any:
    for part in place:
        data = data[part]
    return data
