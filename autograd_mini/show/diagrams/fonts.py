"""A PNG or a PDF can use only the fonts at hand, and some machines have none with ₁, ᵀ or ⊙."""

import re
import shutil
import subprocess
import unicodedata

FONT = "DejaVu Sans,Verdana,Liberation Sans,sans-serif"
MONO = "DejaVu Sans Mono,Menlo,Consolas,Liberation Mono,monospace"
PLAINER = str.maketrans(
    {"⊙": "○", "⊘": "÷", "‖": "||", "▶": "►", "▷": "◄", "✗": "×"}
    | dict(zip("⎡⎢⎣⎤⎥⎦", "[[[]]]", strict=True))
    | {chr(ord("①") + k): f"{k + 1}:" for k in range(10)}
)


def for_installed_fonts(source: str) -> str:
    """The DOT itself, or with only such signs as every font has."""
    lines = source.split("\n")
    return source if _has_maths_fonts() else "\n".join(map(_plainer, lines))


def _has_maths_fonts() -> bool:
    """fontconfig is what Graphviz asks, too."""
    command = ["fc-list", ":charset=1d40 2081 2299 2460"]
    return bool(shutil.which("fc-list") and subprocess.run(command, capture_output=True).stdout)


def _plainer(line: str) -> str:
    is_markup = "label=<" in line
    for tag, characters in (("SUB", "[₀-₎]+"), ("SUP", "[⁰¹²³⁴-⁾ᵀ]+")):
        form = f"<{tag}>%s</{tag}>" if is_markup else "%s"
        line = re.sub(characters, lambda m, f=form: f % unicodedata.normalize("NFKC", m[0]), line)  # type: ignore[misc]
    return line.translate(PLAINER)
