"""Run a function block from blark's parse of it, in single precision and with IEC 61131-3's strict types."""

import operator

import blark
import numpy as np
from blark import transform as tree

KINDS = {"REAL": np.float32, "INT": np.int16, "BOOL": np.bool_}
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "MOD": np.fmod}
OPERATORS |= {"AND": operator.and_, "=": operator.eq, "<": operator.lt, ">": operator.gt, "<=": operator.le}
OPERATORS |= {">=": operator.ge}
FUNCTIONS = {"MIN": min, "MAX": max, "ABS": abs, "EXP": np.exp, "LN": np.log}
FUNCTIONS |= {
    "LIMIT": lambda low, value, high: min(max(value, low), high),
    "REAL_TO_INT": lambda one: np.int16(np.rint(one)),
}


class FunctionBlock:
    def __init__(self, code):
        parsed = blark.parse_source_code(code)
        assert parsed.exception is None, parsed.exception
        [self.block], self.values = parsed.transform().items, {}
        for item in (item for section in self.block.declarations for item in section.items):
            for name in (str(one.variable.name) for one in item.variables):
                assert name.upper() not in map(str.upper, self.values)
                if isinstance(item, tree.ArrayVariableInitDeclaration):
                    size = int(item.init.spec.subranges[0].stop.value) + 1
                    self.values[name] = np.zeros(size, KINDS[str(item.init.spec.type.type_name)])
                else:
                    self.values[name] = KINDS[str(item.init.spec.type)](
                        (item.init.value and self.value(item.init.value)) or 0
                    )

    def __call__(self, **inputs):
        self.values |= {name: type(self.values[name])(value) for name, value in inputs.items()}
        self.run(self.block.body)
        return self.values

    def run(self, statements):
        for statement in statements.statements:
            match statement:
                case tree.AssignmentStatement(variables=[variable], expression=expression):
                    holder, key = self.place(variable)
                    value = self.value(expression)
                    assert type(value) is type(holder[key]), statement
                    holder[key] = value
                case tree.IfStatement():
                    chosen = next(
                        (one for one in (statement, *statement.else_ifs) if self.value(one.if_expression)),
                        statement.else_clause,
                    )
                    chosen and self.run(chosen.statements)
                case tree.ForStatement():
                    for count in range(self.value(statement.from_), self.value(statement.to) + 1):
                        self.values[str(statement.control.name)] = np.int16(count)
                        self.run(statement.statements)
                case _:
                    raise NotImplementedError(statement)

    def place(self, variable):
        if isinstance(variable, tree.SimpleVariable):
            return self.values, str(variable.name)
        index = self.value(variable.elements[0].subscripts[0])
        assert index >= 0
        return self.values[str(variable.name.name)], index

    def value(self, node):
        match node:
            case tree.Real() | tree.Integer():
                return KINDS["REAL" if isinstance(node, tree.Real) else "INT"](str(node.value))
            case tree.Boolean():
                return np.bool_(str(node.value).upper() == "TRUE")
            case tree.ParenthesizedExpression():
                return self.value(node.expr)
            case tree.UnaryOperation():
                return {"NOT": operator.invert, "-": operator.neg}[str(node.op)](self.value(node.expr))
            case tree.BinaryOperation():
                return OPERATORS[str(node.op)](*self.alike(node.left, node.right))
            case tree.FunctionCall():
                return FUNCTIONS[str(node.name.name)](*self.alike(*(one.value for one in node.parameters)))
        holder, key = self.place(node)
        return holder[key]

    def alike(self, *nodes):
        values = list(map(self.value, nodes))
        assert len(set(map(type, values))) == 1, nodes
        return values
