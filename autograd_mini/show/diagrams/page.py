"""One HTML file that steps through a pass. It holds the last picture, and hides what is to come.

In that SVG, a box's cell has an id with `at3_` if it appears at step 3, and an arrow has one with
`arrow3_9_` if a value goes along it at step 3 and a gradient comes back at step 9.
"""

import html
import re

from .fonts import FONT, MONO

STYLE = """
html, body { height: 100%; margin: 0; background: white; color: black }
body { display: flex; flex-direction: column; font: 16px SANS }
h1 { font-size: 1.2em; font-weight: normal; text-align: center; margin: .6em 1em 0 }
main { flex: 1; min-height: 0 }
svg { display: block; width: 100%; height: 100%; white-space: pre }
#captions { flex: none; display: grid; place-content: center; border-top: 1px solid #ddd }
pre { grid-area: 1/1; justify-self: center; margin: .5em 1em; font: 1em/1.15 MONO }
pre b { font-family: SANS; line-height: 1.8 }
nav { display: flex; gap: 1em; align-items: center; padding: .5em 1em; background: #f3f4f6 }
nav input { flex: 1; min-width: 0 }
nav button { font: inherit; padding: .25em 1em }
output { min-width: 5em; text-align: right }
pre.other, .later text, .arrow.later polygon[fill=none],
.arrow.now polygon:not([fill=none]) { visibility: hidden }
.cell.later polygon:not([fill=none]) { fill: white }
.cell.now polygon:not([fill=none]) { fill: #fff3a3 }
.cell.now text { fill: black }
.arrow.later * { stroke: #444 }
.arrow.now * { stroke: #b3261e; stroke-width: 4 }
.arrow.forward * { stroke: #1f5fbf; stroke-width: 4 }
.arrow.forward polygon:not([fill=none]) { fill: #1f5fbf }
"""
SCRIPT = """
const [back, slider, next, count] = document.querySelector("nav").children;
const MOVES = {ArrowLeft: -1, PageUp: -1, ArrowRight: 1, PageDown: 1, Home: -1e9, End: 1e9};
const captions = document.getElementById("captions");
function show(step) {
  slider.value = step;  // which keeps it within bounds
  step = +slider.value;
  for (const part of document.querySelectorAll("svg g[id]")) {
    const [, kind, first, last = first] = part.id.match(/(at|arrow)(\\d+)_(?:(\\d+)_)?/) || [];
    if (!kind) continue;
    const state = step < last ? "later" : step == last && step ? "now" : "";
    const forward = kind == "arrow" && step == first ? "forward" : "";
    part.setAttribute("class", `${kind == "at" ? "cell" : "arrow"} ${state} ${forward}`);
  }
  [...captions.children].forEach((caption, k) => caption.className = k == step ? "" : "other");
  count.value = `${step + 1} / ${+slider.max + 1}`;
  back.disabled = !step;
  next.disabled = step == slider.max;
}
function fit() {  // the longest formula must fit the window's width, and leave the picture room
  captions.style.cssText = "font-size: 20px; width: max-content";
  const {offsetWidth, offsetHeight} = captions;
  const scale = Math.min(innerWidth / offsetWidth, 0.28 * innerHeight / offsetHeight);
  captions.style.cssText = `font-size: ${Math.min(19 * scale, Math.max(16, innerHeight / 36))}px`;
}
back.onclick = () => show(+slider.value - 1);
next.onclick = () => show(+slider.value + 1);
slider.oninput = () => show(slider.value);
onkeydown = event => {
  const move = MOVES[event.key];
  if (!move || event.altKey || event.metaKey) return;
  event.preventDefault();
  show(+slider.value + move);
};
onresize = fit;
fit();
show((parseInt(location.hash.slice(1)) || 1) - 1);
"""


def page(svg: str, title: str | None, captions: list[list[str]]) -> str:
    """Each caption is a heading and the rows beneath it."""
    # Graphviz's comments, tooltips and the names of XML's namespaces are of no use in HTML.
    unused = r'<!--.*?-->|<title>.*?</title>|<a [^>]*>|</a>| xmlns(:xlink)?="[^"]*"(?=[^<>]*>)'
    svg = re.sub(unused, "", svg[svg.index("<svg") :], flags=re.DOTALL)
    blocks = [
        f"<pre><b>{html.escape(heading)}</b>\n{html.escape(chr(10).join(rows))}</pre>"
        for heading, *rows in captions
    ]
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{html.escape(title or "Backpropagation, step by step")}</title>
<style>{STYLE.replace("SANS", FONT).replace("MONO", MONO)}</style></head>
<body>{f"<h1>{html.escape(title)}</h1>" if title else ""}<main>{svg}</main>
<div id="captions" aria-live="polite">{"".join(blocks)}</div>
<nav><button>← Back</button>
<input type="range" aria-label="Step" min="0" max="{max(len(blocks) - 1, 0)}" value="0">
<button>Next →</button><output></output></nav>
<script>{SCRIPT}</script></body></html>
"""
