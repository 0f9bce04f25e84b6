"""LaTeX. In a name, a letter with an index is mathematics, and anything else stays text."""

import itertools
import re
import unicodedata

GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
SYMBOLS = {"ϕ": r"\phi", "ϵ": r"\epsilon", "ℒ": r"\mathcal{L}", "ℓ": r"\ell", "∂": r"\partial"}
SYMBOLS |= {"∇": r"\nabla", "×": r"\times", "−": "-", "…": r"\ldots", "ᵀ": r"^\top", "′": "'"}
for _letter in GREEK:
    _, _case, _, _name = unicodedata.name(_letter).replace("LAMDA", "LAMBDA").split()
    SYMBOLS[_letter] = "\\" + (_name.title() if _case == "CAPITAL" else _name.lower())

# All of these are set in math mode, since MathJax 2 knows no commands inside \text.
SYMBOLS |= {character: "\\" + character for character in "{}$&#%_"}
SYMBOLS |= {"\\": r"\backslash", "^": r"\hat{\ }", "~": r"\sim", '"': r'\mathtt{"}'}
SYMBOLS |= {"<": "<", ">": ">", "|": "|", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "·": r"\cdot"}
SYMBOLS |= {"⊙": r"\odot", "⊘": r"\oslash", "√": r"\surd", "‖": r"\|", "°": r"^\circ"}

ACCENTS = {"\u0302": r"\hat", "\u0303": r"\tilde", "\u0304": r"\bar"}
LETTER = re.compile(f"([A-Za-z{GREEK}ϕϵℒℓ])([{''.join(ACCENTS)}]?)([0-9₀-₉]*)(⁽[⁰¹²³⁴-⁹ⁱⁿ]+⁾)?")
MATRIX = re.compile(r"\\begin\{bmatrix\}(.*?)\\end\{bmatrix\}")
LINE_WIDTH = 66  # in digits; that fills the line of an article


def name(text: str) -> str:
    if match := LETTER.fullmatch(unicodedata.normalize("NFD", text)):
        letter = SYMBOLS.get(match[1], match[1])
        letter = f"{ACCENTS[match[2]]}{{{letter}}}" if match[2] else letter
        return letter + _script("_", match[3]) + _script("^", match[4])
    pieces = []
    for mark, run in itertools.groupby(text, _mark):
        characters = "".join(c if c.isprintable() else " " for c in run)
        if mark == "symbol":
            pieces += [f"{{{SYMBOLS[character]}}}" for character in characters]
        else:
            pieces.append("{}" + _script(mark, characters) if mark else rf"\text{{{characters}}}")
    return "".join(pieces)


def _mark(character: str) -> str:
    form = unicodedata.decomposition(character).partition(" ")[0]
    return "symbol" if character in SYMBOLS else {"<sub>": "_", "<super>": "^"}.get(form, "")


def _script(mark: str, text: str | None) -> str:
    plain = unicodedata.normalize("NFKC", text or "")
    return f"{mark}{{{''.join(SYMBOLS.get(c, c) for c in plain)}}}" if text else ""


def matrix(rows: list[list[str]]) -> str:
    return r"\begin{bmatrix}" + r"\\".join(map("&".join, rows)) + r"\end{bmatrix}"


def bracketed(text: str) -> str:
    """No line can break inside brackets that grow, so long content gets brackets of fixed size."""
    return rf"\left({text}\right)" if width(text) < LINE_WIDTH / 2 else rf"\bigl({text}\bigr)"


def fits_a_fraction(text: str) -> bool:
    return width(text) < LINE_WIDTH / 2 and not MATRIX.search(text)


def width(text: str) -> int:
    """A generous guess, in digits."""

    def widest_row(match: re.Match[str]) -> str:
        columns = zip(*(row.split("&") for row in match[1].split(r"\\")), strict=True)
        return "0" * (1 + sum(2 + max(map(width, column)) for column in columns))

    text = re.sub(r"\\(text|frac|left|right|big.)|[{}^_]", "", MATRIX.sub(widest_row, text))
    return len(re.sub(r"\\[a-zA-Z]+", "0", text))


def pieces(text: str) -> list[str]:
    """`text`, cut before each operator that is outside all braces and growing brackets."""
    cuts, depth = [0], 0
    for token in re.finditer(r" (?:[-+=]|\\odot|\\times|\\cdot) (?!10\^)|\\[a-z]+|\\.|[{}]", text):
        depth += token[0] in ("{", r"\left", r"\begin")
        depth -= token[0] in ("}", r"\right", r"\end")
        if token[0][0] == " " and not depth:
            cuts.append(token.start())
    return [text[start:end] for start, end in itertools.pairwise([*cuts, len(text)])]
