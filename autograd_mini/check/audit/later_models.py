"""Gets past a model that has been audited, to the next one that the script trains."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...source import Site
from .tape import RATE_WORDS, Value

SECONDS = 2  # to get there, beyond the time of the first run
HARMLESS = {
    "builtins", "collections", "copy", "functools", "itertools", "math", "matplotlib", "numpy",
    "_operator", "pandas", "random", "_random", "scipy", "seaborn", "sklearn", "statistics", "time",
    "tqdm",
}  # fmt: skip
STORING = re.compile(r"save|dump|write|open|memmap|exec|eval$|tofile|^to_(?!numpy|list)")
UPDATE = re.compile(r"(.+) (?:[-+]=|= \1 [-+]) (.+)")


@dataclass
class LaterModel:
    """A run in which the loops around the `audited` updates (a file and a line) are cut short."""

    audited: set[tuple[str, int]]
    seconds: float
    updates: int = 0  # at those lines, so far

    def shortened(self, site: Site, iterable: Value) -> Value:
        is_loop = isinstance(site.statement, ast.For) and site.node is site.statement.iter
        is_counted = type(iterable).__name__ in ("range", "tqdm")
        return self._until_updated(iterable) if is_loop and is_counted else iterable

    def _until_updated(self, iterable: Iterable[int]) -> Iterator[int]:
        before = self.updates
        for turn, item in enumerate(iterable):
            if turn > 1 and self.updates > before:
                return
            yield item

    def may_store(self, function: object) -> bool:
        """A model whose training was cut short must not be saved over the user's own."""
        owner = getattr(function, "__self__", function)
        module = getattr(function, "__module__", None) or type(owner).__module__
        is_known = module.partition(".")[0] in HARMLESS
        is_storing = bool(STORING.search(getattr(function, "__name__", "")))
        return self.updates > 0 and (is_storing or not is_known)


def has_further_updates(texts: set[str], reached: set[Site]) -> bool:
    """Whether a line that has not run reads like `W -= rate * dW`."""
    run = {(site.text, site.line) for site in reached}
    return any(
        (text, node.lineno) not in run and found and RATE_WORDS.search(found[2])
        for text in texts
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Assign | ast.AugAssign)
        for found in [UPDATE.fullmatch(ast.unparse(node))]
    )
