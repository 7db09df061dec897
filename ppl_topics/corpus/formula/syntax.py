"""A formula's text, taken apart. formulaic expands its terms, and sees each variable only as v0, v1 and so on."""

import re
from dataclasses import dataclass
from typing import Any

from ppl_topics.corpus.formula.expressions import Expression
from ppl_topics.errors import InputError

_RANDOM = re.compile(r"(?:^|\+ )\( 1 \| v(\d+) \)(?= [-+]|$)")
_SAFE = re.compile(r"(v\d+|\d|[-+*:/^() ])*")


@dataclass(frozen=True, eq=False)
class Parsed:
    terms: Any  # formulaic's, over the keys of `variables`
    variables: dict[str, Expression]
    groups: list[str]  # the columns that have random intercepts


def parse(text: str) -> Parsed:
    from formulaic.errors import FormulaicError

    if not isinstance(text, str) or not text.strip(" ~"):
        raise InputError(f"a formula is text such as '~ treat + age', not {text!r}")
    try:
        return _parse(text)
    except (FormulaicError, SyntaxError, RecursionError) as error:
        reason = re.sub(r"`?\bv\d+\b`?", "a column", str(error).splitlines()[0]).rstrip(".")
        hint = "a name with spaces or signs goes between backticks, as in `my column`"
        raise InputError(f"cannot read the formula {text!r}: {reason}; {hint}") from None


def _parse(text: str) -> Parsed:
    import formulaic
    from formulaic.parser.algos.tokenize import tokenize

    places: dict[tuple[str, bool], int] = {}
    pieces = []
    for token in tokenize(text.strip().removeprefix("~")):
        kind, piece = token.kind.value if token.kind else "", token.token
        if kind in ("name", "python"):
            piece = f"v{places.setdefault((piece, kind == 'name'), len(places))}"
        pieces.append(piece)
    expressions, plain = [Expression(*key) for key in places], " ".join(pieces)
    groups = [expressions[int(place)] for place in _RANDOM.findall(plain)]
    plain = _RANDOM.sub("", plain).strip() or "1"
    if "~" in plain:
        raise InputError(f"in {text!r}, nothing goes before the ~: the outcome is each topic's prevalence")
    if "|" in plain or not all(group.is_column for group in groups):
        raise InputError(f"in {text!r}, a random effect must be an intercept for one column, as in + (1 | school)")
    if not _SAFE.fullmatch(plain):
        raise InputError(
            f"cannot read the formula {text!r}; join columns with + - * : / or ^, and quote odd names in ``"
        )
    terms: Any = formulaic.Formula(plain)
    if not len(terms):
        raise InputError(f"the formula {text!r} has no terms")
    used = {factor.expr for term in terms for factor in term.factors}
    variables = {f"v{place}": each for place, each in enumerate(expressions) if f"v{place}" in used}
    return Parsed(terms, variables, list(dict.fromkeys(group.columns[0] for group in groups)))
