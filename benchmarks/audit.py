"""How long an audit takes, against the stated limits and against running the program itself."""

import contextlib
import io
import runpy
import tempfile
from pathlib import Path

import autograd_mini as ag

from .timing import Row, seconds

SLIPS = Path(__file__).parents[1] / "examples" / "slips"
LARGE = """
import numpy as np
random = np.random.default_rng(0)
X, labels = random.random((12_800, 784)), random.integers(0, 10, 12_800)
W1, W2 = random.normal(0, 0.05, (784, 256)), random.normal(0, 0.05, (256, 10))
b1, b2 = np.zeros(256), np.zeros(10)
for epoch in range(10):
    for batch in random.permutation(12_800).reshape(-1, 128):
        x, y = X[batch], labels[batch]
        z = x @ W1 + b1
        h = np.maximum(z, 0)
        scores = h @ W2 + b2
        p = np.exp(scores - scores.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        loss = -np.log(p[np.arange(128), y]).mean()
        d = (p - np.eye(10)[y]) / 128
        dz = d @ W2.T * (z > 0)
        W1 -= 0.1 * x.T @ dz
        b1 -= 0.1 * dz.sum(0)
        W2 -= 0.1 * h.T @ d
        b2 -= 0.1 * d.sum(0)
"""


def audit_row(job, path, status, limit):
    report = ag.audit(path)
    assert report.status == status and all(mistake.fix for mistake in report.mistakes)
    ours = min(seconds(lambda: ag.audit(path)) for _ in range(3))
    yield Row(f"`audit`, {job}", ours, "the limit", limit, 1)
    if status == "pass":
        with contextlib.redirect_stdout(io.StringIO()):
            whole = seconds(lambda: runpy.run_path(str(path)))
        yield Row(f"`audit`, {job}", ours, "running it to its end", whole)


def rows():
    for path in sorted(SLIPS.glob("*.py")):
        yield from audit_row(f"mending `{path.name}`", path, "fail", 2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.py")
        for job, text, status in [
            ("passing", LARGE, "pass"),
            ("mending a comparison", LARGE.replace("z > 0", "z < 0"), "fail"),
            ("mending a missing slope", LARGE.replace(" * (z > 0)", ""), "fail"),
        ]:
            path.write_text(text)
            yield from audit_row(f"784-256-10 × 128, {job}", path, status, 15)
