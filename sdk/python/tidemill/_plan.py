"""The operators that `main` describes, and their form in the plan."""

import dis
import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from ._codecs.shapes import ANY, Shape, shape_of


@dataclass(frozen=True)
class Edge:
    origin: "Node"
    output: int = 0
    port: int = 0
    partitioning: str | None = None
    key: Callable[[Any], Any] | None = None
    key_shape: Shape = ANY


@dataclass(eq=False)
class Node:
    index: int
    inputs: list[Edge]
    kind: str
    options: dict[str, Any]
    runner: str
    """Which of the runtime's operators runs it."""
    parts: dict[str, Any]
    """The arguments of that operator: the user's functions, states and codecs."""
    settings: dict[str, Any]
    tags: dict[str, int] = field(default_factory=dict)
    """The output of each side output, by its name."""

    def plan(self) -> dict[str, Any]:
        inputs = [
            {"from": edge.origin.index, "output": edge.output, "port": edge.port, "partitioning": edge.partitioning}
            for edge in self.inputs
        ]
        return {**self.settings, "inputs": inputs, "kind": {self.kind: self.options}}


@dataclass
class Job:
    settings: dict[str, Any] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)

    def add(self, name: str, inputs: list[Edge], kind: str, options: dict[str, Any], runner: str, **parts: Any) -> Node:
        for edge in inputs:
            if edge.origin not in self.nodes:
                raise ValueError(f"{name} has inputs from different jobs. Read both streams from one Env")
        self.nodes.append(Node(len(self.nodes), inputs, kind, options, runner, parts, {"name": name}))
        return self.nodes[-1]

    def plan(self) -> dict[str, Any]:
        return {**self.settings, "operators": [node.plan() for node in self.nodes]}


def result_shape(function: Callable[..., Any], argument: Shape = ANY) -> Shape:
    """What a function returns, as far as can be told without calling it."""
    if isinstance(function, type):
        return shape_of(function)
    try:
        hints = typing.get_type_hints(function, include_extras=True)
    except (NameError, TypeError):
        return ANY
    return shape_of(hints["return"]) if "return" in hints else _selected_shape(function, argument)


def _selected_shape(function: Callable[..., Any], argument: Shape) -> Shape:
    """Follows a lambda that only picks fields, such as `lambda row: (row.day, row.user)`."""
    if not isinstance(function, FunctionType) or function.__code__.co_argcount != 1:
        return ANY
    stack: list[Shape] = []
    for step in dis.get_instructions(function):
        if step.opname in ("LOAD_FAST", "LOAD_FAST_BORROW"):
            stack.append(argument)
        elif step.opname == "LOAD_ATTR":
            stack.append({each.name: each.shape for each in stack.pop().fields}.get(step.argval, ANY))
        elif step.opname == "BUILD_TUPLE" and step.argval:
            stack[-step.argval :] = [Shape("tuple", tuple, tuple(stack[-step.argval :]))]
        elif step.opname == "RETURN_VALUE":
            return stack.pop()
        elif step.opname != "RESUME":
            break
    return ANY


def element_shape(function: Callable[..., Any]) -> Shape:
    """What a generator, or another function that returns an iterable, is annotated to yield."""
    try:
        result = typing.get_type_hints(function, include_extras=True).get("return")
    except (NameError, TypeError):
        return ANY
    origin, arguments = typing.get_origin(result), typing.get_args(result)
    return shape_of(arguments[0]) if origin is not tuple and hasattr(origin, "__iter__") and arguments else ANY
