"""One variable of a formula, such as `party` or `bs(log(income), df=5)`.

formulaic would pass it to `eval`. Here its syntax tree is walked, and only arithmetic and the functions below exist.
"""

import ast
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl_topics.errors import InputError, InputWarning, whole

MAX_DF = 100
_PIECE = re.compile(
    r"""`(?P<quoted>[^`]*)` | "[^"]*" | '[^']*' | \^ | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?
    | (?P<word>[^\W\d][\w.]*) (?P<follows>\s*(?:\(|=(?!=)))?""",
    re.VERBOSE,
)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_PLAIN: dict[str, Callable[..., Any]] = {"I": np.asarray} | {
    name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
}
State = dict[str, Any]  # what a function learned from the training documents: numbers, and lists of them


def _bs(x: np.ndarray, state: State, df: Any = None, knots: Any = None, degree: Any = 3) -> np.ndarray:
    from formulaic import transforms

    degree = whole("a spline's degree", degree, 1, 5)
    df = None if df is None else whole("a spline's df", df, degree, MAX_DF)
    basis = transforms.basis_spline(_within(x, state), df, knots, degree, _state=state)
    return np.column_stack(list(basis.values()))


def _s(x: np.ndarray, state: State, df: Any = None) -> np.ndarray:
    """As in R's stm: 10 degrees of freedom, or as many as the values allow. Knots that would coincide are merged."""
    if "knots" not in state:
        df = whole("a spline's df", max(1, min(10, len(np.unique(x)) - 1)) if df is None else df, 1, MAX_DF)
        state["degree"] = min(3, df)
        knots = np.unique(np.quantile(x, np.linspace(0, 1, df - state["degree"] + 2)))[1:-1]
        return _bs(x, state, knots=knots.tolist(), degree=state["degree"])
    return _bs(x, state, degree=state["degree"])


def _poly(x: np.ndarray, state: State, degree: Any = 2) -> np.ndarray:
    """Powers of the standardised values."""
    return _scale(x, state)[:, None] ** np.arange(1, whole("a polynomial's degree", degree, 1, 10) + 1)


def _center(x: np.ndarray, state: State) -> np.ndarray:
    return x - state.setdefault("mean", float(x.mean()) if len(x) else 0.0)


def _scale(x: np.ndarray, state: State) -> np.ndarray:
    return _center(x, state) / state.setdefault("deviation", float(x.std(ddof=1)) if len(x) > 1 else 1.0)


def _within(x: np.ndarray, state: State) -> np.ndarray:
    """A spline says nothing beyond its ends, where its polynomials would run off."""
    low, high = state.get("lower_bound", -np.inf), state.get("upper_bound", np.inf)
    if outside := np.count_nonzero((x < low) | (x > high)):
        where = f"{outside:,} of {len(x):,} values"
        message = f"a value outside a spline's range, {low:g} to {high:g}, counts as its nearer end ({where})"
        warnings.warn(message, InputWarning, stacklevel=2)
    return x.clip(low, high)


_LEARNED: dict[str, Callable[..., np.ndarray]] = {"bs": _bs, "s": _s, "poly": _poly, "center": _center, "scale": _scale}
_CATEGORY = ("C", "factor", "as.factor")


class Expression:
    """columns:   the names that it reads.
    category:  whether it is `C(column)`, which may give a `reference` level.
    """

    def __init__(self, text: str, is_name: bool = False) -> None:
        self.text, self.columns = text, [text] if is_name else []
        try:
            self._tree = ast.parse("_0" if is_name else _PIECE.sub(self._piece, text).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise InputError(f"cannot read {text!r} in the formula") from None
        self.category, self.reference = _function(self._tree) in _CATEGORY, None
        if self.category and isinstance(call := self._tree, ast.Call):
            extra = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
            named = {keyword.arg for keyword in call.keywords} - {"reference"}
            if not call.args or not isinstance(call.args[0], ast.Name) or len(extra) > 1 or named:
                raise InputError(f"cannot read {text!r}; write C(column) or C(column, reference='level')")
            self._tree, self.reference = call.args[0], self._literal(extra[0]) if extra else None
        if not self.columns:
            raise InputError(f"{text!r} in the formula names no column")
        self._check(self._tree)

    @property
    def is_column(self) -> bool:
        return isinstance(self._tree, ast.Name)

    def value(self, columns: Mapping[str, np.ndarray], states: dict[str, State]) -> np.ndarray:
        """(D,) or (D, n), from columns of numbers. Functions that are not yet in `states` learn from these."""
        try:
            with np.errstate(all="ignore"):
                return self._finite(self._value(self._tree, columns, states))
        except InputError:
            raise
        except (TypeError, ValueError, ArithmeticError, LookupError) as error:
            raise InputError(f"cannot work out {self.text!r}: {str(error).lstrip('_')}") from None

    def _piece(self, match: re.Match[str]) -> str:
        """Columns become _0, _1 and so on, so that any name will do: `class`, `pub.date`, `Q1 (age)`."""
        name = match["quoted"] if match["word"] is None else None if match["follows"] else match["word"]
        if name is None:
            return "**" if match[0] == "^" else match[0]
        self.columns.append(name)
        return f" _{len(self.columns) - 1} "

    def _literal(self, node: ast.expr) -> Any:
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            raise InputError(f"in {self.text!r}, a setting must be a plain number, list or quoted text") from None

    def _check(self, node: ast.expr) -> None:
        name = _function(node)
        if name is not None and name not in _PLAIN | _LEARNED:
            raise InputError(f"a formula cannot use {self.text!r}; it knows C, {', '.join(_LEARNED | _PLAIN)}")
        is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
        operator, operands = _operation(node)
        if not (isinstance(node, ast.Name) or is_number or (operands and (name or operator))):
            raise InputError(f"a formula cannot use {self.text!r}; it may only do arithmetic on columns of numbers")
        for operand in operands:
            self._check(operand)

    def _value(self, node: ast.expr, columns: Mapping[str, np.ndarray], states: dict[str, State]) -> Any:
        if isinstance(node, ast.Name):
            return columns[self.columns[int(node.id[1:])]]
        if isinstance(node, ast.Constant):
            return np.float64(self._literal(node))
        operator, operands = _operation(node)
        values = [self._finite(self._value(operand, columns, states)) for operand in operands]
        if any(value.ndim > 1 for value in values):
            raise InputError(f"in {self.text!r}, a spline or polynomial must come outermost")
        if operator:
            return operator(*values)
        assert isinstance(node, ast.Call)
        name, more = str(_function(node)), [self._literal(setting) for setting in node.args[1:]]
        named = {str(keyword.arg): self._literal(keyword.value) for keyword in node.keywords}
        if name in _LEARNED:
            return _LEARNED[name](values[0], states.setdefault(f"{self.text}@{node.col_offset}", {}), *more, **named)
        if more or named:
            raise InputError(f"in {self.text!r}, {name} takes one column and no settings")
        return _PLAIN[name](values[0])

    def _finite(self, values: Any) -> np.ndarray:
        values = np.asarray(values, np.float64)
        if not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0]
            raise InputError(f"{self.text!r} has no finite value for document {row}")
        return values


def _function(node: ast.expr) -> str | None:
    return ast.unparse(node.func).removeprefix("np.") if isinstance(node, ast.Call) else None


def _operation(node: ast.expr) -> tuple[Callable[..., Any] | None, list[ast.expr]]:
    match node:
        case ast.BinOp(left, operator, right):
            return _OPERATORS.get(type(operator)), [left, right]
        case ast.Compare(left, [comparison], [right]):
            return _OPERATORS.get(type(comparison)), [left, right]
        case ast.UnaryOp(sign, operand):
            return _OPERATORS.get(type(sign)), [operand]
        case ast.Call(_, arguments):
            return None, arguments[:1]
    return None, []
