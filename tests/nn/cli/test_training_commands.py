import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest

import nn


def test_train_then_predict(run):
    assert "20 of 150 rows" in run("train flowers.csv --save net.npz --plots plots").out
    assert {path.stem for path in Path("plots").iterdir()} == {"cost", "gradients", "decisions"}
    lines = Path("flowers.csv").read_text().splitlines()[1:]
    Path("bare.txt").write_text("\n".join(" ".join(line.split(",")[:4]) for line in lines))
    out = run("predict net.npz flowers.csv").out
    assert out == run("predict net.npz bare.txt").out
    rows = list(csv.DictReader(io.StringIO(out)))
    assert (
        sum(line.endswith(row["prediction"]) for line, row in zip(lines, rows, strict=True)) >= 145
    )


def test_regression_is_in_the_files_own_units(run):
    run("train houses.csv --target 1 --layers 0 --l2 0 --save net.npz")
    Path("new.csv").write_text("age,area\n2,5\n")
    header, value = run("predict net.npz new.csv").out.split()
    assert (header, float(value)) == ("price", pytest.approx(430_000))


def test_a_row_with_a_gap_keeps_its_place_in_the_predictions(run, refusal):
    Path("gaps.csv").write_text(Path("flowers.csv").read_text() + "5,,1,1,setosa\n")
    assert "--skip-incomplete" in refusal("train gaps.csv")
    assert "Skipped 1 of 151" in run("train gaps.csv --skip-incomplete --save net.npz").err
    Path("new.csv").write_text("5,3.5,1.4,0.2\n,,,\n7,3,6,2.2\n")
    assert "line 2" in refusal("predict net.npz new.csv")
    lines = run("predict net.npz new.csv --skip-incomplete").out.splitlines()
    assert [line.split(",")[0] for line in lines] == ["prediction", "setosa", "", "virginica"]


def write(name, *columns):
    np.savetxt(name, np.column_stack(columns), "%.6g", ",")


def held_out_score(output):
    return float(re.search(r"held-out rows: ([\d.]+)", output.out)[1])


def test_the_defaults_learn_a_noisy_ring(run, random):
    inside = np.arange(1000) % 2
    points = np.exp(2j * np.pi * random.random(1000)) * (1 - 0.4 * inside)
    x, y = (part + random.normal(0, 0.2, 1000) for part in (points.real, points.imag))
    write("ring.csv", 1000 * x, y + 50, inside)
    best = 100 * np.mean((np.hypot(x, y) < 0.82) == inside)
    output = run("train ring.csv --holdout 0.5")
    assert held_out_score(output) > best - 3
    assert not output.err


def test_the_defaults_learn_many_classes(run, random):
    classes, centres = np.arange(2600) % 26, random.normal(0, 2, (26, 8))
    X = centres[classes] + random.normal(size=(2600, 8))
    write("letters.csv", X, classes)
    best = 100 * np.mean(((X[:, None] - centres) ** 2).sum(2).argmin(1) == classes)
    assert held_out_score(run("train letters.csv --holdout 0.3")) > best - 3


def test_the_defaults_learn_a_curve_and_a_tiny_table(run, random):
    x = random.uniform(-3, 3, (2, 600))
    write("curve.csv", *x, 1e4 * (np.sin(x[0]) + x[1] ** 2))
    assert held_out_score(run("train curve.csv --regression --holdout 0.3")) < 0.1 * 2.8e4
    write("xor.csv", [0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0])
    assert "100.0%" in run("train xor.csv").out


def test_options_give_the_tutorials_network(run):
    run(
        "train flowers.csv --layers 4,4 --activation sigmoid --loss bce --init normal --l2 0.08 "
        "--scaling range --optimizer sgd --lr 0.3 --batch-size 0 --epochs 50 --save net.npz"
    )
    iris = nn.read_iris()
    net = nn.mlp([4, 4, 4, 3], l2=0.08, init="normal", seed=0).adapt_to(iris)
    nn.fit(net, iris.X, iris.Y, epochs=50)
    np.testing.assert_allclose(nn.load("net.npz").predict(iris.X), net.predict(iris.X), rtol=1e-10)


def test_a_poor_fit_says_what_to_try(run, random):
    advice = re.search(r"try (--l2 \S+ --epochs \d+)", run("train flowers.csv --l2 100").err)[1]
    assert not run(f"train flowers.csv {advice}").err
    assert "guessing" in run("train houses.csv --target price --lr 1e-9").err
    assert "smaller --lr" in run("train flowers.csv --lr 1e9").err
    write("noise.csv", random.normal(size=(100, 20)), np.arange(100) % 2)
    assert "held-out rows do much worse" in run("train noise.csv --holdout 0.5").err


def test_class_names_stay_text_in_csv(run):
    Path("odd.csv").write_text('1,=1+1\n2,"a,""b"""\n3,-1x\n')
    run("train odd.csv --epochs 1 --save net.npz")
    header = next(csv.reader(io.StringIO(run("predict net.npz odd.csv").out)))
    assert header == ["prediction", "'-1x", "'=1+1", 'a,"b"']


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nothing.csv", "nothing.csv: No such file"),
        ("train .", "directory"),
        ("train flowers.csv --layers a,b", "--layers"),
        ("train flowers.csv --holdout 1", "share"),
        ("train flowers.csv --layers 9999999,9999999", "memory"),
        ("train flowers.csv --lr nan", "rate"),
        ("train flowers.csv --target colour", "no column 'colour'"),
        ("train flowers.csv --seed -1", "negative"),
        ("train flowers.csv --save no/net.npz", "folder"),
        ("train flowers.csv --save flowers.csv", "overwrite"),
        ("train flowers.csv --encoding klingon", "klingon"),
        ("train flowers.csv --epochs 99999999999999", "memory"),
        ("train houses.csv --target price --optimizer sgd --lr 1e9", "diverged"),
        ("train houses.csv --target price --loss bce", "between"),
        ("predict flowers.csv flowers.csv", "not a saved network"),
    ],
)
def test_an_error_is_one_line(refusal, line, message):
    assert message in refusal(line)


def test_a_few_epochs_use_the_default_rate_too(run):
    by_default = run("train flowers.csv --epochs 4").out
    assert by_default == run("train flowers.csv --epochs 4 --lr 0.02").out
    assert by_default != run("train flowers.csv --epochs 4 --lr 0.01").out


def test_predict_takes_the_training_file_with_true_and_false_and_no_header(run):
    rows = (f"{k * 0.37 % 1:.2f},{k * 0.61 % 1:.2f},{k % 2 == 0}\n" for k in range(1, 13))
    Path("flags.csv").write_text("".join(rows))
    run("train flags.csv --save net.npz")
    assert len(run("predict net.npz flags.csv").out.splitlines()) == 13
