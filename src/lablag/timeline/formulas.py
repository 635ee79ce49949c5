"""Derived tags, such as a ratio of two flows. A formula is parsed and walked, and never run as code."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag._utils.errors import InputError
from lablag.storage.stored import Stored
from lablag.timeline.clock import DAY, parse_duration
from lablag.timeline.dynamics import EarlierValues, filtered, lagged, totalled

MOST_CHARACTERS = 300
_LARGEST, _LONGEST_DAYS = 1e30, 30
_OPERATORS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_FUNCTIONS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "min": np.minimum,
    "max": np.maximum,
}
_DYNAMICS = ("lag", "filter")
_REMEDY = (
    f"Use tags, numbers, {' '.join(_FUNCTIONS)}, pct(T, P, P0, B), lag(x, '10min') and filter(x, '10min'), in at most "
    f"{MOST_CHARACTERS} characters. Put quotes round a tag whose name is not a plain word."
)


class Operation(NamedTuple):
    """A node of a parsed formula: an operator or function, and what it is applied to."""

    name: str
    operands: tuple[Expression, ...]
    duration: int = 0  # of a lag or a filter


type Expression = Operation | str | float
"""An operation, a tag's name, or a number."""

type FormulaMemory = dict[str, EarlierValues]
"""What each lag and filter has kept of earlier steps, by its formula's name and its place there."""


@dataclass(frozen=True)
class Formula(Stored, type_id="formula"):
    """A derived tag's name, and the arithmetic expression that computes it from other tags."""

    name: str
    text: str

    @cached_property
    def expression(self) -> Expression:
        """Parse the formula, and raise an `InputError` if it is not valid."""
        try:
            if len(self.text) > MOST_CHARACTERS:
                raise ValueError
            # A backslash in a quoted name, as in a historian's \\server\tag, is just a character.
            tree = ast.parse(self.text.strip().replace("\\", "\\\\"), mode="eval").body
        except SyntaxError, ValueError:
            raise InputError(f"The formula of {self.name!r} cannot be read: {self.text[:60]!r}. {_REMEDY}") from None
        return self._parsed(tree)

    def _parsed(self, node: ast.expr) -> Expression:
        """Turn a node of Python's syntax tree into an expression, allowing only arithmetic."""
        match node:
            case ast.Name(id=name) | ast.Constant(value=str(name)):
                return name
            case ast.Constant(value=int(number) | float(number)):
                return float(number)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return Operation(_OPERATORS[type(operator)], (self._parsed(left), self._parsed(right)))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                factor, term = -1.0 if isinstance(sign, ast.USub) else 1.0, self._parsed(operand)
                return factor * term if isinstance(term, float) else Operation("*", (factor, term))
            case ast.Call(ast.Name(id="pct"), [_, _, _, _] as arguments, []):
                temperature, pressure, reference, slope = map(self._parsed, arguments)
                ratio = Operation("log", (Operation("/", (pressure, reference)),))
                return Operation("-", (temperature, Operation("*", (slope, ratio))))
            case ast.Call(ast.Name(id=name), [operand, ast.Constant(value=str(text))], []) if name in _DYNAMICS:
                return Operation(name, (self._parsed(operand),), self._duration(text))
            case ast.Call(ast.Name(id=name), given, []) if name in _FUNCTIONS and len(given) == _FUNCTIONS[name].nin:
                return Operation(name, tuple(map(self._parsed, given)))
        raise InputError(f"The formula of {self.name!r} cannot hold {ast.unparse(node)[:60]!r}. {_REMEDY}")

    def _duration(self, text: str) -> int:
        """Parse the duration of a lag or a filter."""
        try:
            duration = parse_duration(text).value
        except ValueError as error:
            raise InputError(f"The formula of {self.name!r}: {error}.") from None
        if not 0 < duration <= _LONGEST_DAYS * DAY:
            raise InputError(f"The formula of {self.name!r}: give a duration above zero and up to {_LONGEST_DAYS}d.")
        return duration

    @cached_property
    def tags(self) -> list[str]:
        """List the tags that the formula reads."""
        return list(dict.fromkeys(part for part in _parts(self.expression) if isinstance(part, str)))

    @cached_property
    def is_dynamic(self) -> bool:
        """Whether it has a lag or a filter, and so depends on earlier steps."""
        return any(isinstance(part, Operation) and part.duration for part in _parts(self.expression))

    @cached_property
    def longest_lag(self) -> int:
        """The longest duration of its lags, or 0."""
        operations = (part for part in _parts(self.expression) if isinstance(part, Operation))
        return max((part.duration for part in operations if part.name == "lag"), default=0)

    @cached_property
    def settling_time(self) -> int:
        """How far back readings still count: all of its lags, and ten time constants of each filter."""
        operations = (part for part in _parts(self.expression) if isinstance(part, Operation))
        return sum(part.duration * (10 if part.name == "filter" else 1) for part in operations)

    def evaluate(
        self,
        columns: Mapping[str, Floats],
        times: Times | None = None,
        memory: FormulaMemory | None = None,
        gap: int = 2**62,
        batches: tuple[Flags, Ints] | None = None,
    ) -> Floats:
        """Compute the derived tag. It is NaN where an input is, and where it is undefined, as at a division by zero.

        Lags and filters go on from their `memory`, and update it. Without `times` the tags are taken to be steady.
        A lag is missing where it reaches into a pause of more than `gap`. A running total needs `batches`: which
        steps begin one, and the time that each stands for.
        """
        kept, places = {} if memory is None else memory, count()

        def value(part: Expression) -> Any:
            if not isinstance(part, Operation):
                return columns[part] if isinstance(part, str) else part
            operands = list(map(value, part.operands))
            if not part.duration:
                return _FUNCTIONS[part.name](*operands)
            if times is None:
                return operands[0]
            key, series = self.memory_key(next(places)), np.broadcast_to(operands[0], times.shape)
            if batches and part.name == "total":
                output, kept[key] = totalled(times, series, *batches, kept=kept.get(key, EarlierValues()))
                return output
            apply = partial(lagged, gap=gap) if part.name == "lag" else filtered
            output, kept[key] = apply(times, series, part.duration, kept=kept.get(key, EarlierValues()))
            return output

        with np.errstate(all="ignore"):
            values = value(self.expression)
            return np.where(np.abs(values) < _LARGEST, values, np.nan)

    def memory_key(self, place: int) -> str:
        """Name the memory of one of its lags and filters, which count from 0 in the order that they are computed."""
        return f"{self.name} {place}"


def _parts(expression: Expression) -> Iterator[Expression]:
    """Walk through an expression and all that it holds."""
    yield expression
    for operand in expression.operands if isinstance(expression, Operation) else ():
        yield from _parts(operand)
