"""A mistake in the user's source, and the text that mends it."""

import ast
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from ...source import Site, split_cell


@dataclass(frozen=True, repr=False)
class Mistake:
    """`fix` is the source that replaces the statement on `line`, without its indentation, or None.

    In a notebook that was audited as a file, `line` counts within `cell`.
    """

    file: str
    line: int
    source: str
    fix: str | None = None
    cell: int | None = None
    remark: str = ""

    @property
    def place(self) -> str:
        cell = f", cell {self.cell}" if self.cell else ""
        return f"{Path(self.file).name}{cell}, line {self.line}"

    def __repr__(self) -> str:
        return f"{self.place}: {self.source!r}{f' should be {self.fix!r}' if self.fix else ''}"


@dataclass(frozen=True)
class Change:
    """New source for the statement at `site`: for a loop or an `if`, only its first line."""

    site: Site
    statement: ast.stmt
    new: str
    remark: str = ""

    @property
    def source(self) -> str:
        return source_of(self.site.text, self.statement)

    def mistake(self) -> Mistake:
        file, cell = split_cell(self.site.file)
        return Mistake(
            file, self.statement.lineno, self.source, self.new or None, cell, self.remark
        )


Fix = list[Change]  # changes that belong together


def reassigned(site: Site, operator: str) -> Change:
    """The statement with `operator`, such as `+=`, in the place of its own."""
    statement = site.statement
    (start, end), left = _span(site.text, statement), _span(site.text, target_of(statement))[1]
    rest = re.sub(r"[-+*/]?=", operator, site.text[left:end], count=1)
    return Change(site, statement, site.text[start:left] + rest)


def target_of(statement: ast.stmt) -> ast.expr:
    """What an assignment of any kind assigns to."""
    return statement.targets[0] if isinstance(statement, ast.Assign) else statement.target  # type: ignore[attr-defined]


def _span(text: str, node: ast.AST) -> tuple[int, int]:
    """Where a node starts and ends in `text`. Python counts its columns in bytes."""
    lines = text.encode().splitlines(keepends=True)

    def offset(line: int, column: int) -> int:
        return len((b"".join(lines[: line - 1]) + lines[line - 1][:column]).decode())

    last = (
        node.iter if isinstance(node, ast.For) else node.test if isinstance(node, ast.If) else node
    )
    start, end = offset(node.lineno, node.col_offset), offset(last.end_lineno, last.end_col_offset)  # type: ignore
    return start, text.index(":", end) + 1 if last is not node else end


def source_of(text: str, statement: ast.stmt) -> str:
    start, end = _span(text, statement)
    first, _, rest = text[start:end].partition("\n")
    return f"{first}\n{textwrap.indent(textwrap.dedent(rest), '    ')}" if rest else first


def with_expression(
    site: Site, node: ast.AST, new: str, statement: ast.stmt | None = None
) -> Change:
    """The statement as the user wrote it, but for one expression."""
    statement = statement or site.statement
    (start, end), (left, right) = _span(site.text, statement), _span(site.text, node)
    return Change(site, statement, site.text[start:left] + new + site.text[right:end])


def applied(changes: list[Change], edited: dict[str, str]) -> dict[str, str]:
    """The texts of the files with these changes too. Every other statement keeps its line."""
    edited = dict(edited)
    for change in sorted(changes, key=lambda c: (-c.statement.lineno, -c.statement.col_offset)):
        text = edited.get(change.site.file, change.site.text)
        start, end = _span(text, change.statement)
        lost = text.count("\n", start, end) - change.new.count("\n")
        edited[change.site.file] = text[:start] + change.new + "\n" * lost + text[end:]
    return edited
