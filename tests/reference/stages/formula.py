"""`formula`: Python reads the expression, and NumPy works it out."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from reference.arrays import Image, Plane
from reference.frame import Frame
from reference.registry import stage

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
FUNCTIONS = {
    name: getattr(np, name) for name in ("abs", "sqrt", "log", "exp", "floor", "where")
} | {"min": np.minimum, "max": np.maximum}


def evaluate(text: str, x: Image, names: Mapping[str, Any], border: str = "replicate") -> Image:
    """In float32. A pixel without data is NaN in `x`."""
    height, width = x.shape
    around = np.pad(x, 3, "edge") if border == "replicate" else np.pad(x, 3)
    row, column = np.indices(x.shape)
    known = {**names, "x": x, "row": row, "column": column}

    def result(node: ast.expr) -> Any:
        match node:
            case ast.Constant(number):
                return number
            case ast.Name(name):
                return known[name]
            case ast.UnaryOp(sign, operand):
                return OPERATORS[type(sign)](value(operand))
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                return OPERATORS[type(sign)](value(left), value(right))
            case ast.Call(ast.Name(name), arguments):
                return FUNCTIONS[name](*map(value, arguments))
            case ast.Subscript(ast.Name("x"), offsets):
                dy, dx = ast.literal_eval(offsets)
                neighbour = around[3 + dy :, 3 + dx :][:height, :width]
                return np.where(np.isnan(neighbour), x, neighbour)
        raise ValueError(f"a formula cannot have {ast.unparse(node)}")

    def value(node: ast.expr) -> Image:
        return np.broadcast_to(np.asarray(result(node), np.float32), x.shape)

    with np.errstate(all="ignore"):
        y = value(ast.parse(text.strip(), mode="eval").body)
    return np.where(np.isfinite(y), y, 0)


@stage(y=str, border=str)
def formula(frame: Frame, y: str, border: str = "replicate", **numbers: float) -> Plane:
    x = frame.data.astype(np.float32)
    past = frame.memory.get("past", x)
    planes = {name.removeprefix("plane:"): each for name, each in frame.calibration.others.items()}
    names = {**numbers, **planes, "previous": np.where(np.isnan(past), x, past)}
    pixels = evaluate(y, x, names, border)
    frame.memory["past"] = np.where(frame.excluded, past, pixels)
    return pixels.astype(np.float64)
