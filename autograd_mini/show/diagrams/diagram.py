"""DOT source, and the pictures made from it."""

import html
import importlib.util
import shutil
from pathlib import Path
from typing import Any

from ...files import write_atomically

FORMATS = ("svg", "png", "pdf", "dot")
FONT = "DejaVu Sans"
NO_RENDERER = "drawing pictures needs Graphviz: `pip install pygraphviz`, or the `dot` program"


def escape(text: Any) -> str:
    """Text for an HTML-like label. Graphviz reads backslashes there too, as in \\N."""
    printable = "".join(c if c.isprintable() else " " for c in str(text))
    return html.escape(printable).replace("\\", "\\\\").replace("]", "&#93;") or " "


class Diagram:
    """`.source` is DOT. A notebook shows the picture."""

    def __init__(self, source: str) -> None:
        self.source = source

    @staticmethod
    def can_render() -> bool:
        return bool(shutil.which("dot") or importlib.util.find_spec("pygraphviz"))

    def render(self, format: str = "svg") -> bytes:
        if format not in FORMATS:
            raise ValueError(f"a diagram is saved as .svg, .png, .pdf or .dot, not as .{format}")
        if format == "dot":
            return self.source.encode()
        if not self.can_render():
            raise RuntimeError(f"{NO_RENDERER}. Saving as .dot always works")
        source = self.source.replace("{", "{\n\tdpi=120", 1) if format == "png" else self.source
        if shutil.which("dot"):
            import graphviz

            return graphviz.Source(source).pipe(format=format, quiet=True)
        import pygraphviz

        return pygraphviz.AGraph(string=source).draw(format=format, prog="dot")

    def save(self, path: str | Path) -> Path:
        """Write the format that the suffix names."""
        content = self.render(Path(path).suffix.lower()[1:])
        with write_atomically(path) as file:
            file.write(content)
        return Path(path)

    def _repr_svg_(self) -> str | None:
        return self.render("svg").decode() if self.can_render() else None

    def __repr__(self) -> str:
        return (
            "<Diagram: .save(path) writes it>" if self.can_render() else f"<Diagram: {NO_RENDERER}>"
        )
