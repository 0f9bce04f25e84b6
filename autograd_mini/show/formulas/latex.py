"""Names as LaTeX: a letter with an index is mathematics, and anything else stays text."""

import re
import unicodedata

GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
SYMBOLS = {"ϕ": r"\phi", "ϵ": r"\epsilon", "ℒ": r"\mathcal{L}", "ℓ": r"\ell", "∂": r"\partial"}
SYMBOLS |= {"∇": r"\nabla", "×": r"\times", "−": "-", "…": r"\ldots", "ᵀ": r"^\top", "′": "'"}
for _letter in GREEK:
    _, _case, _, _name = unicodedata.name(_letter).replace("LAMDA", "LAMBDA").split()
    SYMBOLS[_letter] = "\\" + (_name.title() if _case == "CAPITAL" else _name.lower())

ESCAPES = {character: "\\" + character for character in "{}$&#%_"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
}
ACCENTS = {"\u0302": r"\hat", "\u0303": r"\tilde", "\u0304": r"\bar"}
LETTER = re.compile(f"([A-Za-z{GREEK}ϕϵℒℓ])([{''.join(ACCENTS)}]?)([0-9₀-₉]*)(⁽.*⁾)?")


def name(text: str) -> str:
    if match := LETTER.fullmatch(unicodedata.normalize("NFD", text)):
        letter = SYMBOLS.get(match[1], match[1])
        letter = f"{ACCENTS[match[2]]}{{{letter}}}" if match[2] else letter
        return letter + _script("_", match[3]) + _script("^", match[4])
    return r"\text{" + "".join(map(_character, text)) + "}"


def _script(mark: str, text: str | None) -> str:
    return f"{mark}{{{unicodedata.normalize('NFKC', text)}}}" if text else ""


def _character(character: str) -> str:
    form = unicodedata.decomposition(character)
    if character in SYMBOLS:
        return f"${SYMBOLS[character]}$"
    if form.startswith(("<sub>", "<super>")):
        return f"${_script('_' if form.startswith('<sub>') else '^', character)}$"
    return ESCAPES.get(character, character if character.isprintable() else " ")
