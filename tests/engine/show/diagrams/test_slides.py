import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini.show.diagrams import fonts

SQUARE, VECTOR = np.array([[0.6, -0.4], [0.3, 0.8]]), np.array([0.5, -1.0])


def scalar_network(w1, w2, w3, w4, w5, w6, w7, w8, b1, b2, x1, x2):
    z1, z2 = w1 * x1 + w2 * x2 + b1, w3 * x1 + w4 * x2 + b1
    h1, h2 = ag.sigmoid(z1), ag.sigmoid(z2)
    z3, z4 = w5 * h1 + w6 * h2 + b2, w7 * h1 + w8 * h2 + b2
    o1, o2 = ag.sigmoid(z3), ag.sigmoid(z4)
    return (o1 - 0.01) ** 2 + (o2 - 0.99) ** 2


def recurrence(W, U, h):
    for x in np.arange(6.0).reshape(3, 2):
        h = np.tanh(W @ h + U @ x)
    return h @ h


def batch_norm(x, gamma, beta):
    mu = x.mean(0)
    centred = x - mu
    var = (centred**2).mean(0)
    std = np.sqrt(var + 1e-5)
    xhat = centred / std
    out = gamma * xhat + beta
    return np.sum(out**3)


@pytest.mark.parametrize(
    "call",
    [
        (scalar_network, *np.linspace(0.1, 0.9, 12)),
        (recurrence, SQUARE, SQUARE.T, VECTOR),
        (batch_norm, np.arange(8.0).reshape(4, 2) ** 2, VECTOR, VECTOR),
    ],
)
def test_on_a_full_hd_slide_no_text_shrinks(call):
    svg = ElementTree.fromstring(ag.draw(*call).render())
    width, height = map(float, svg.get("viewBox").split()[2:])
    assert width <= 1920 and height <= 1080


def test_very_long_names_are_shortened_and_stay_apart():
    a, b = (
        ag.Tensor(1.0, True).named(f"{'x' * 10_000}{c}{'x' * 10_000}", "g" * 20_000) for c in "ab"
    )
    picture = ag.draw(a * b, title="t" * 20_000).render().decode()
    assert "x…x" in picture and "x⁽¹⁾" in picture and "x⁽²⁾" in picture


LIBERATION = Path("/usr/share/fonts/truetype/liberation")


@pytest.mark.skipif(not (LIBERATION.exists() and shutil.which("fc-list")), reason="needs its fonts")
def test_with_only_liberation_fonts_a_png_uses_no_sign_that_they_lack(tmp_path, monkeypatch):
    (tmp_path / "fonts.conf").write_text(
        f"<fontconfig><dir>{LIBERATION}</dir><cachedir>{tmp_path}</cachedir></fontconfig>"
    )
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    diagram = ag.draw(recurrence, SQUARE, SQUARE.T, VECTOR)
    sources = diagram.source + diagram.steps()[-1].source + "₁⊘✗"

    def has_font(text):
        codes = " ".join(f"{ord(c):x}" for c in set(text) if c.isprintable())
        return bool(subprocess.check_output(["fc-list", f":charset={codes}"]))

    assert not has_font(sources)
    assert has_font(fonts.for_installed_fonts(sources))
    assert diagram.render("png").startswith(b"\x89PNG")
    assert "sans-serif" in diagram.render("svg").decode()
