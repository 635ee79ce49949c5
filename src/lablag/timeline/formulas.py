"""Derived tags, such as a ratio of two flows. A formula is parsed and walked, and never run as code."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError
from lablag.storage.stored import Stored

MOST_CHARACTERS = 300
_LARGEST = 1e30
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


def _compensated(temperature: Any, pressure: Any, reference: Any, slope: Any) -> Any:
    """Give the temperature at which a mixture would boil at the reference pressure. Pressures are absolute."""
    return temperature - slope * np.log(np.divide(pressure, reference))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "min": np.minimum,
    "max": np.maximum,
    "pct": _compensated,
}
_ARGUMENTS = {"min": 2, "max": 2, "pct": 4}  # the others take one
_REMEDY = (
    f"Use tags, numbers, + - * / ** and {', '.join(_FUNCTIONS)}, in at most {MOST_CHARACTERS} characters. "
    "Put quotes round a tag whose name is not a plain word."
)


@dataclass(frozen=True)
class Formula(Stored, type_id="formula"):
    """A derived tag's name, and the arithmetic expression that computes it from other tags."""

    name: str
    text: str

    @cached_property
    def _tree(self) -> ast.expr:
        """Parse the formula into a syntax tree."""
        try:
            if len(self.text) > MOST_CHARACTERS:
                raise ValueError
            # A backslash in a quoted name, as in a historian's \\server\tag, is just a character.
            return ast.parse(self.text.strip().replace("\\", "\\\\"), mode="eval").body
        except SyntaxError, ValueError:
            raise InputError(f"The formula of {self.name!r} cannot be read: {self.text[:60]!r}. {_REMEDY}") from None

    @cached_property
    def tags(self) -> list[str]:
        """List the tags that the formula reads, and raise an `InputError` if it is not valid."""
        names: list[str] = []
        with np.errstate(all="ignore"):
            self._walk(self._tree, lambda name: names.append(name) or 1.0)  # type: ignore[func-returns-value]
        return list(dict.fromkeys(names))

    def evaluate(self, columns: Mapping[str, Floats]) -> Floats:
        """Compute the derived tag. It is NaN where an input is, and where it is undefined, as at a division by zero."""
        with np.errstate(all="ignore"):
            values = self._walk(self._tree, columns.__getitem__)
            return np.where(np.abs(values) < _LARGEST, values, np.nan)

    def _walk(self, node: ast.expr, read: Callable[[str], Any]) -> Any:
        """Evaluate a node of the syntax tree, allowing only arithmetic. `read` gives a tag's values."""
        match node:
            case ast.Name(id=name) | ast.Constant(value=str(name)):
                return read(name)
            case ast.Constant(value=int(number) | float(number)):
                return float(number)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](self._walk(left, read), self._walk(right, read))
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._walk(operand, read))
            case ast.Call(ast.Name(id=name), arguments, []) if name in _FUNCTIONS and len(arguments) == _ARGUMENTS.get(
                name, 1
            ):
                return _FUNCTIONS[name](*(self._walk(argument, read) for argument in arguments))
        raise InputError(f"The formula of {self.name!r} cannot hold {ast.unparse(node)[:60]!r}. {_REMEDY}")
