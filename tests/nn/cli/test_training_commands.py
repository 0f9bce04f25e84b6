import csv
import io
from pathlib import Path

import pytest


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
        ("train houses.csv --target price --lr 1e9", "diverged"),
        ("train houses.csv --target price --loss bce", "between"),
        ("predict flowers.csv flowers.csv", "not a saved network"),
    ],
)
def test_an_error_is_one_line(refusal, line, message):
    assert message in refusal(line)
