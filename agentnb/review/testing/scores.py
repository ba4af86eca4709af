"""The score that a check holds against a bound, as in `assert accuracy_score(y, model.predict(X)) > 0.9`."""

import ast
import re
from numbers import Real

SCORE = "__score__"  # what the tests call that method of Scores
_METRIC = re.compile(
    r"(?i)(^|_)(scores?|acc|accuracy|auc|r2|rsquared|r?mse|rmsle|mape?|mae|loss|error|f1|precision|recall"
    r"|silhouette|inertia|corr|aic|bic|gini|lift)($|_)"
)
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Scores:
    def __init__(self) -> None:
        self.reached: list[str] = []

    def __score__(self, name: str, value: object) -> object:
        if isinstance(value, Real) and not isinstance(value, int) and len(self.reached) < 3:
            number = float(value)
            self.reached.append(f"{name} {number:,.0f}" if abs(number) >= 1e4 else f"{name} {number:.4g}")
        return value


def with_scores(module: ast.Module) -> ast.Module:
    """Have each assertion of an order note the first operand that names a metric."""
    for node in ast.walk(module):
        match node:
            case ast.Assert(ast.Compare(ops=[op, *_]) as test) if isinstance(op, _ORDERS):
                operands = [test.left, *test.comparators]
                if found := next(((n, name) for n, o in enumerate(operands) if (name := _metric(o))), None):
                    noted = [ast.Constant(found[1]), operands[found[0]]]
                    operands[found[0]] = ast.Call(ast.Name(SCORE, ast.Load()), noted, [])
                    test.left, *test.comparators = operands
    return ast.fix_missing_locations(module)


def _metric(operand: ast.expr) -> str:
    """Name the metric that this is. In `abs(auc - 0.9)`, the number is a distance and no score."""
    match operand:
        case ast.Call(func=ast.Attribute(value=ast.Compare() as hits, attr="mean")):
            return "accuracy" if "pred" in ast.unparse(hits) and isinstance(hits.ops[0], ast.Eq) else ""
        case ast.Call(func=ast.Attribute(value=inner, attr="mean")):
            return _metric(inner)
        case ast.Call(func=inner):
            return _metric(inner)
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))):
            return name[:40] if _METRIC.search(name) else ""
    return ""
