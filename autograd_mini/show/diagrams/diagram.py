"""DOT source, and the pictures made from it."""

import html
import importlib.util
import shutil
from collections.abc import Iterable
from pathlib import Path

from ...files import write_atomically
from .fonts import for_installed_fonts
from .page import page

FORMATS = ("svg", "png", "pdf", "dot", "html")
NO_RENDERER = "drawing pictures needs Graphviz: `pip install pygraphviz`, or the `dot` program"


class Diagram:
    """`.source` is DOT. A notebook shows the picture."""

    def __init__(self, source: str) -> None:
        self.source = source

    @staticmethod
    def can_render() -> bool:
        return bool(shutil.which("dot") or importlib.util.find_spec("pygraphviz"))

    def steps(self) -> "Steps":
        """One picture for each step of the pass, all with the same layout."""
        return Steps([self], self)

    def render(self, format: str = "svg") -> bytes:
        if format not in FORMATS:
            raise ValueError(
                f"a diagram is saved as .svg, .png, .pdf, .html or .dot, not as .{format}"
            )
        if format == "dot":
            return self.source.encode()
        if not self.can_render():
            raise RuntimeError(f"{NO_RENDERER}. Saving as .dot always works")
        if format == "html":
            return self._page().encode()
        source = self.source if format == "svg" else for_installed_fonts(self.source)
        source = source.replace("{", "{\n\tdpi=120", 1) if format == "png" else source
        if shutil.which("dot"):
            import graphviz

            return graphviz.Source(source).pipe(format=format, quiet=True)
        import pygraphviz

        return pygraphviz.AGraph(string=source).draw(format=format, prog="dot")

    def save(self, path: str | Path) -> Path:
        """Write the format that the suffix names. `.html` is a page that steps through the pass."""
        content = self.render(Path(path).suffix.lower()[1:])
        with write_atomically(path) as file:
            file.write(content)
        return Path(path)

    def _page(self) -> str:
        return page(self.render("svg").decode(), None, [])

    def _repr_svg_(self) -> str | None:
        return self.render("svg").decode() if self.can_render() else None

    def __repr__(self) -> str:
        return f"<Diagram: {'.save(path) writes it' if self.can_render() else NO_RENDERER}>"


class Steps(list[Diagram]):
    """A list of pictures. A notebook shows the page that steps through them."""

    def __init__(self, frames: Iterable[Diagram], whole: Diagram) -> None:
        super().__init__(frames)
        self._whole = whole

    def _repr_html_(self) -> str | None:
        if not Diagram.can_render():
            return None
        content = html.escape(self._whole.render("html").decode())
        style = "width:100%;aspect-ratio:16/10;min-height:480px;border:1px solid #ccc"
        return f'<iframe title="Step by step" style="{style}" srcdoc="{content}"></iframe>'

    def __repr__(self) -> str:
        return f"<{len(self)} steps, each a Diagram>"
