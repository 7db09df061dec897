"""A verdict in plain words, and the tables behind it."""

import html
import json
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

TOPICS, INTERVALS = "Are these topics real?", "Can these intervals be trusted?"
_REASONS = {TOPICS: "signal", INTERVALS: "mixing"}  # the check that must have passed for a yes


@dataclass(frozen=True)
class Finding:
    """What one check of `diagnose` found.

    Attributes:
        level: A "warning" makes the answer to its `question` no. A "note" is a limit to keep in mind; if it has a
            `question`, that cannot be answered until its `call` is made.
        check: What was examined, for programs to select by.
        text: The finding, in words.
        question: The one that it bears on.
        call: What to run next.

    Examples:
        >>> "signal" in [finding.check for finding in pt.diagnose(fit, brief=True).findings]
        True
    """

    level: Literal["ok", "note", "warning"]
    check: str
    text: str
    question: str | None = None
    call: str | None = None


@dataclass(frozen=True)
class Answer:
    """One of the two answers of `diagnose`. It is true if it is yes.

    Attributes:
        question: In words.
        answer: "yes", "no" or "cannot tell".
        reason: In words.
        call: What to run next unless the answer is yes: Python, in terms of `fit` and its training `corpus`.

    Examples:
        >>> bool(pt.diagnose(fit, brief=True).intervals)  # one chain cannot show that they hold
        False
    """

    question: str
    answer: Literal["yes", "no", "cannot tell"]
    reason: str
    call: str | None = None

    def __bool__(self) -> bool:
        return self.answer == "yes"

    def __str__(self) -> str:
        return f"{self.question} {self.answer.capitalize()}. {self.reason}"


@dataclass(repr=False)
class Diagnosis:
    """The result of `diagnose`: an `Answer` on the `topics`, and one on the `intervals`.

    Attributes:
        findings: What each check found.
        tables: The figures behind them, by title.

    Examples:
        >>> len(pt.diagnose(fit, brief=True).tables["Topics"])
        5
    """

    findings: list[Finding] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def add(self, level: Any, check: str, text: str) -> None:
        self.findings.append(Finding(level, check, text))

    def fail(self, question: str, check: str, text: str, call: str) -> None:
        self.findings.append(Finding("warning", check, text, question, call))

    def doubt(self, question: str, check: str, text: str, call: str) -> None:
        self.findings.append(Finding("note", check, text, question, call))

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "warning"]

    @property
    def topics(self) -> Answer:
        return self._answer(TOPICS)

    @property
    def intervals(self) -> Answer:
        return self._answer(INTERVALS)

    @property
    def answers(self) -> tuple[Answer, Answer]:
        return self.topics, self.intervals

    @property
    def ok(self) -> bool:
        """Whether both answers are yes."""
        return all(self.answers)

    @property
    def verdict(self) -> str:
        return " ".join(f"{each.question} {each.answer.capitalize()}." for each in self.answers)

    def to_dict(self) -> dict[str, Any]:
        tables = {title: records(table) for title, table in self.tables.items()}
        answers = {"topics": vars(self.topics), "intervals": vars(self.intervals)}
        findings = [*map(vars, self.findings)]
        return {"ok": self.ok, "verdict": self.verdict, **answers, "findings": findings, "tables": tables}

    def __repr__(self) -> str:
        lines = []
        for answer in self.answers:
            lines.append(textwrap.fill(str(answer), 110, subsequent_indent="  "))
            lines += [f"  Next: {answer.call}"] * bool(answer.call)
        checks = [
            textwrap.fill(f"{check}: {text}", 110, initial_indent=f"{level:<9}", subsequent_indent=" " * 9)
            for level, check, text in self._shown()
        ]
        return "\n".join([*lines, "", *checks, f"Tables: {', '.join(self.tables)}"])

    def _repr_html_(self) -> str:
        answers = "".join(
            f"<p><b>{each.question} {each.answer.capitalize()}.</b> {html.escape(each.reason)}"
            + (f"<br>Next: <code>{html.escape(each.call)}</code></p>" if each.call else "</p>")
            for each in self.answers
        )
        items = "".join(
            f"<li><b>{level}</b>, {html.escape(f'{check}: {text}')}</li>" for level, check, text in self._shown()
        )
        return f"{answers}<ul>{items}</ul><p>Tables: {html.escape(', '.join(self.tables))}</p>"

    def _shown(self) -> Iterable[tuple[str, str, str]]:
        return dict.fromkeys((each.level, each.check, each.text) for each in self.findings)

    def _answer(self, question: str) -> Answer:
        """A yes needs evidence, and not just the lack of a fault."""
        against = [each for each in self.warnings if (each.question or TOPICS) == question]
        doubts = [each for each in self.findings if each.question == question]
        if against or doubts:
            first = (against or doubts)[0]
            return Answer(question, "no" if against else "cannot tell", first.text, first.call)
        passed = [each.text for each in self.findings if each.level == "ok" and each.check == _REASONS[question]]
        if not passed:
            return Answer(question, "cannot tell", "This was not checked.", "pt.diagnose(fit, corpus)")
        return Answer(question, "yes", passed[0])


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as JSON data, in which NaN is null."""
    return json.loads(table.to_json(orient="records"))


def listed(numbers: Iterable[Any], most: int = 12) -> str:
    items = list(map(str, numbers))
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
