import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import autograd_mini as ag
import nn

HOSTILE = '</pre><script>window.ran=1</script>&lt;"'
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1000,700 --dump-dom""".split()  # noqa: SIM905
DRIVER = """<script>
const press = key => dispatchEvent(new KeyboardEvent("keydown", {key}));
const isShown = element => getComputedStyle(element).visibility == "visible";
const shown = query => [...document.querySelectorAll(query)].filter(isShown);
const root = document.documentElement, states = [];
const note = () => states.push({
  count: count.value, texts: shown("svg text").map(text => text.textContent.trim()),
  captions: shown("pre").map(pre => pre.textContent), ran: window.ran || 0,
  stressed: shown("svg path").filter(p => getComputedStyle(p).strokeWidth == "4px").length,
  fits: root.scrollWidth <= innerWidth && root.scrollHeight <= innerHeight,
  top: document.querySelector("svg text").getBoundingClientRect().top,
});
press("ArrowLeft"); note();
while (!next.disabled) { next.click(); note(); }
press("ArrowLeft"); note(); back.click(); note(); press("Home"); press("ArrowRight"); note();
slider.value = 3; slider.dispatchEvent(new Event("input")); note();
document.body.textContent = JSON.stringify(states);
</script></body>"""


def neuron(w, x):
    z = w * x + 0.25
    a = np.tanh(z)
    return (a - 1) ** 2


def pictured(diagram):
    """Its texts, the corners of its boxes, and its size."""
    svg = ElementTree.fromstring(diagram.render())
    texts = [" ".join((text.text or "").split()) for text in svg.findall(".//{*}text")]
    corners = [p.get("points") for p in svg.findall(".//{*}g[@class='node']//{*}polygon")]
    return texts, corners, tuple(map(float, svg.get("viewBox").split()[2:]))


def test_values_appear_going_forward_and_gradients_going_back():
    frames = [pictured(frame) for frame in ag.draw(neuron, 0.5, 3.0).steps()]
    numbers = {"0.5": 0, "1.75": 1, "0.9414": 2, "= 0.003437": 3, "−0.1172": 5, "−0.04003": 8}
    assert len(frames) == 9
    for number, first in numbers.items():
        assert [number in texts for texts, _, _ in frames] == [k >= first for k in range(9)]
    assert "Your turn" in frames[4][0]
    assert "∂J/∂w = ∂J/∂z · ∂z/∂w = δ·x = (−0.01334) × 3 = −0.04003" in frames[8][0]
    assert all(frame[1:] == frames[0][1:] for frame in frames)


@pytest.mark.parametrize("detail", ["values", "formulas", "groups"])
def test_the_frames_of_a_network_have_one_layout(detail):
    cost = nn.mlp([2, 3, 2], l2=0.1, seed=0).cost(np.ones((2, 1)), np.eye(2)[:, :1])
    frames = ag.draw(cost, detail=detail).steps()
    first, *others = [pictured(frame)[1:] for frame in frames[::4]]
    assert others and all(other == first for other in others)


def test_draw_and_derive_number_their_steps_alike():
    def marks(text):
        return set(re.findall(r"([①-⑩]) (δ|∂J/∂\w+) ", text))

    def f(x, y):
        h = x * y
        u, v = np.tanh(h), h**2
        return u * v

    derived = marks(str(ag.derive(f, 2.0, 0.5, numbers=True)))
    assert len(derived) == 5
    assert marks(ag.draw(f, 2.0, 0.5).source) == derived


def test_the_page_is_one_file_and_shows_in_a_notebook():
    diagram = ag.draw(neuron, 0.5, 3.0)
    page = diagram.render("html").decode()
    assert not re.search(r"https?:|src=|href=|url\(|@import", page)
    assert html.unescape(re.search('srcdoc="(.*)"', diagram.steps()._repr_html_(), re.S)[1]) == page


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(tmp_path):
    w = ag.Tensor(0.5, True).named(HOSTILE, group=HOSTILE)
    path = ag.draw(neuron, w, 3.0, title=HOSTILE).save(tmp_path / "walk.html")
    path.write_text(path.read_text("utf-8").replace("</body>", DRIVER), "utf-8")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *FLAGS, *as_root, f"--user-data-dir={tmp_path}/user", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, timeout=120).stdout.decode()
    states = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))

    assert [state["count"] for state in states] == [f"{k} / 9" for k in (*range(1, 10), 8, 7, 2, 4)]
    for number, first in {
        "0.5": 0,
        "1.75": 1,
        "= 0.003437": 3,
        "−0.1172": 5,
        "−0.04003": 8,
    }.items():
        assert [number in state["texts"] for state in states[:9]] == [k >= first for k in range(9)]
    assert [bool(state["stressed"]) for state in states[:9]] == [k not in (0, 4) for k in range(9)]
    assert states[-1] == states[3]
    assert HOSTILE in states[0]["texts"] and HOSTILE in states[8]["captions"][0]
    for state in states:
        assert (len(state["captions"]), state["fits"], state["ran"]) == (1, True, 0)
        assert state["top"] == states[0]["top"]
