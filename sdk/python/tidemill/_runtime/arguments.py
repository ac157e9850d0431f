"""A job's command line, from the dataclass that its `main` takes."""

import argparse
import dataclasses
import inspect
import typing
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from .._codecs.shapes import Field, Shape, shape_of


def for_main(main: Callable[..., Any], words: list[str], program: str) -> list[Any]:
    """What `main` takes after `env`: nothing, a dataclass of arguments, or the words as they are."""
    parameters = list(inspect.signature(main).parameters)
    if len(parameters) < 2:
        argparse.ArgumentParser(program, description=main.__doc__).parse_args(words)
        return []
    hint = typing.get_type_hints(main).get(parameters[1])
    if not (isinstance(hint, type) and dataclasses.is_dataclass(hint)):
        return [words]
    # A dataclass without a docstring is given its signature for one.
    about = None if (hint.__doc__ or "").startswith(f"{hint.__name__}(") else hint.__doc__
    parser = argparse.ArgumentParser(program, description=about or main.__doc__, allow_abbrev=False)
    notes = {field.name: field.metadata.get("help", "") for field in dataclasses.fields(hint)}
    for field in shape_of(hint, strict=True).fields:
        if field.init:
            names = ["--" + name.replace("_", "-") for name in (field.name, *field.aliases)]
            parser.add_argument(*names, dest=field.name, **_options(field, notes[field.name]))
    return [hint(**vars(parser.parse_args(words)))]


def _options(field: Field, note: str) -> dict[str, Any]:
    shape = field.shape.members[0] if field.shape.kind == "optional" else field.shape
    options: dict[str, Any] = {"required": field.default is None and field.shape.kind not in ("optional", "bool")}
    if field.default:
        options["default"] = argparse.SUPPRESS
        if (default := field.default()) is not None:
            note = f"{note} (default: {default})".strip()
    options["help"] = note.replace("%", "%%")
    if shape.kind == "bool":
        return {"default": False, **options, "action": argparse.BooleanOptionalAction}
    if shape.kind == "list":
        shape, options["action"] = shape.members[0], "append"
    if shape.kind == "enum":
        options["metavar"] = "|".join(shape.labels)
    return {**options, "type": _converter(shape)}


def _converter(shape: Shape) -> Callable[[str], Any]:
    def choose(word: str) -> Any:
        if word not in shape.labels:
            raise argparse.ArgumentTypeError(f"{word!r} is not one of {', '.join(shape.labels)}")
        return shape.labels[word]

    if shape.kind == "enum":
        return choose
    return shape.cls.fromisoformat if shape.cls in (date, datetime) else shape.cls or str
