import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nn

CLEAN = "length,width,kind\n5.1,3.5,red oak\n4.9,3,ash\n-0.5,1200.25,red oak\n7,0.2,elm\n"
X = [[5.1, 4.9, -0.5, 7], [3.5, 3, 1200.25, 0.2]]
ONE_HOT = "0.5 2 1 0 0\n1.5 3 0 1 0\n2.5 4 0 0 1\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *args, reader=nn.read_table, **options):
        (tmp_path / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return reader(tmp_path / "data.csv", *args, **options)

    return read


def quoted(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        quoted(CLEAN),
        quoted(CLEAN).replace(".", ","),
        quoted(CLEAN).replace("1200", "1,200"),
        quoted(CLEAN).replace(",", "  "),
        "Trees of the north\n\n" + CLEAN,
        "Survey 2026,,\nExported,12,\n,,\n" + CLEAN,
        "# " + CLEAN,
        CLEAN.replace("kind\n", "kind\ncm,cm,\n"),
        CLEAN.replace("kind\n", "kind\n-,-,-\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("-", "−"),
        CLEAN.replace("5.1", "+51E-1"),
        CLEAN + "# the end\n",
        CLEAN + "16.5,1206.95,Total\n",
        CLEAN + "\n16.5,1207,Gesamt\n",
        CLEAN + "16.5,1206.95,\n",
        CLEAN + "Total:,1206.95,\n",
        CLEAN + "4.1,301.7,Average\n16.5,1206.95,SUM\n7,1200.25,max\n",
        CLEAN.replace("25,red oak", "25, RED Oak "),
        "".join(f"{k - 1 if k else ''},{line}\n" for k, line in enumerate(CLEAN.splitlines())),
        "".join(
            f"{line.rpartition(',')[2]},{line.rpartition(',')[0]}\n" for line in CLEAN.splitlines()
        ),
    ],
)
def test_the_same_table_however_it_is_saved(read, text):
    table = read(text)
    assert table.X.tolist() == X
    assert (table.features, table.classes) == (["length", "width"], ["ash", "elm", "red oak"])
    assert table.Y.argmax(0).tolist() == [2, 0, 2, 1]


def test_rows_that_may_sum_up_the_others(read):
    assert read(CLEAN + "16.5,1206.95,Total\n").notes[0] == "Skipped line 6: 16.5,1206.95,Total"
    prices = "town,rooms,price\nAsh,2,100\nElm,3,250\nOak,5,300\nAll towns,10,650\n"
    assert read(prices, ignore="town", regression=True).Y.tolist() == [[100, 250, 300]]
    assert read(CLEAN + "1,2,Average\n4.1,301.7,Average\n").X.shape == (2, 6)
    assert read("1,1,a\n2,2,b\n3,3,a\n6,6,b\n").X.shape == (2, 4)
    assert read("a,b,label\n1,2,x\n2,1,y\n3,3,z\n").classes == ["x", "y", "z"]
    numbers = "".join(f"{k * k},{k % 2}\n" for k in range(10)) + "285,5\n"
    for text in (CLEAN + "99,99,Total\n", CLEAN + "16.5,1206.95,Total\n1,2,ash\n", numbers):
        with pytest.raises(ValueError, match=r"line (6|11) may sum up"):
            read(text)


def test_commas_in_texts_beside_decimal_commas(read):
    assert read("1,5;2;oak, red\n2,5;3;ash\n").classes == ["ash", "oak, red"]


def test_kinds_of_labels(read):
    assert read(CLEAN.partition("\n")[2]).X.tolist() == X
    assert read("Trees,,\n" + CLEAN.partition("\n")[2]).features == ["column 1", "column 2"]
    table = read("Three clusters\n" + ONE_HOT.replace(" ", " \t "))
    assert (table.X.tolist(), table.Y.tolist()) == (
        [[0.5, 1.5, 2.5], [2, 3, 4]],
        np.eye(3).tolist(),
    )
    assert read("x y a b c\n" + ONE_HOT).classes == ["a", "b", "c"]
    assert read("0 0 0\n0 1 1\n1 0 1\n1 1 0\n").Y.tolist() == [[1, 0, 0, 1], [0, 1, 1, 0]]
    assert read("1.5,TRUE\n2.5,FALSE\n").classes == ["FALSE", "TRUE"]
    assert read("1.5,10\n2.5,9\n3.5,10.0\n").classes == ["9", "10"]


@pytest.mark.parametrize(
    "text",
    [
        "label,a,b\n0,1,5\n1,2,7\n",
        ",index,a,b,y\n0,0,1,5,0\n1,1,2,7,1\n",
        "PassengerId,a,b,y\n8,1,5,p\n9,2,7,q\n",
        '"a" "b" "y"\n"7" 1 5 "p"\n"9" 2 7 "q"\n',
        "a,b,p,q\n1,5,True,False\n2,7,False,True\n",
        ",0,1,2\n0,1,5,0\n1,2,7,1\n",
        "a,b,y,id\n1,5,FALSE,3\n2,7,TRUE,4\n",
    ],
)
def test_labels_and_row_numbers_are_no_features(read, text):
    table = read(text)
    assert (table.X.tolist(), table.Y.tolist()) == ([[1, 2], [5, 7]], [[1, 0], [0, 1]])


def test_what_was_skipped_is_noted(read):
    table = read("Trees\n" + CLEAN.replace("kind\n", "kind\ncm,mm,name\n"))
    assert (table.features, table.notes[:2]) == (
        ["length", "width"],
        ["Skipped line 1: Trees", "Skipped line 3: cm,mm,name"],
    )


def test_choosing_targets(read):
    text = "a,b,c\n1,2.5,3\n2,3.5,3\n1,4.5,7\n"
    table = read(text, target=" B")
    assert (table.Y.tolist(), table.classes, table.features) == ([[2.5, 3.5, 4.5]], [], ["a", "c"])
    assert read(text, target=0).classes == ["1", "2"]
    assert read(text, target=[-1, "b"]).Y.tolist() == [[3, 3, 7], [2.5, 3.5, 4.5]]
    assert read(text, ignore="a").features == ["b"]
    assert read(text, regression=True).Y.tolist() == [[3, 3, 7]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("4.9", ""), r"line 3, column 1 \(length\): the value is missing"),
        (CLEAN.replace("4.9,3", "4.9,three"), r"line 3, column 2 \(width\): 'three'"),
        (CLEAN.replace("4.9", "nan"), "line 3, column 1"),
        (CLEAN.replace("4.9", "1e999"), "line 3, column 1"),
        (CLEAN.replace("ash", ""), "line 3, column 3.*label is missing"),
        (CLEAN.replace("ash", "NA"), "line 3, column 3.*label is missing"),
        (CLEAN.replace("ash", "ash,9"), "line 3, column 4"),
        (CLEAN.replace("5.1,3.5", "?,?"), "line 2, column 1"),
        (CLEAN.replace("5.1,3.5,red oak", "5.1"), "line 2, column 2"),
        (CLEAN.partition("\n")[2].replace("5.1", "x"), "line 1, column 1"),
        (CLEAN.partition("\n")[2].replace("5.1,3.5", "x,y"), "line 1, column 1"),
        (CLEAN.replace("4.9", "#DIV/0!"), "line 3, column 1"),
        (CLEAN.partition("\n")[2].replace("5.1", "#REF!"), "line 1, column 1"),
        (CLEAN.replace("ash", '"ash\ntree"'), "line 3, column 3.*a quoted cell"),
        (CLEAN.replace("\n", ",ok\n").replace("kind,ok", "kind,note"), "may be kind or note"),
        *[
            (f"a,b,y\n{row}\n1,2,A\n2,3,B\n", "line 2, column 1")
            for row in ("#DIV/0!,#REF!,C", ",,C", "-,-,C", "<0.1,<0.5,C")
        ],
        (CLEAN + CLEAN, "line 6, column 1"),
        (CLEAN.replace("ash", "#VALUE!"), "line 3, column 3.*label is missing"),
        ("a;b\n250.000;x\n950;y\n", "decimals or thousands"),
        ("2019,2020,class\n1.5,2.5,A\n", "header or data"),
        ("0,1,2\n" + "1.5,2.5,1\n" * 20, "header or data"),
        ("sex,age,outcome\n" + "F,30,0\nM,40,1\n" * 4, "may be sex or outcome"),
        ("a,target,kind\n1,0,x\n2,1,y\n", "ignore option"),
        (
            "day,rain\n" + "".join(f"May {k},{k / 7}\n" for k in range(30)),
            "does not look like classes",
        ),
        (CLEAN + "about 4,9,\n", "line 6, column 1"),
        (ONE_HOT.replace("0.5 2", "0.5"), "line 1, column 5"),
        (ONE_HOT * 4 + "3.5 5 1 1 0\n", "line 13.*one-hot"),
        ("a\tb\n1,234\tx\n2,500\ty\n", "decimals or thousands"),
        ("1,5;a\n2.5;b\n", "line 2, column 1"),
        ("1.5,2.5\n2.5,3.5\n", "does not look like classes"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
        ("1\n2\n", "no column left"),
        (CLEAN.replace("ash", "é").encode("cp1252"), "UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def csv_of(*columns, header=None):
    lines = [header] * bool(header) + [
        ",".join(map(str, row)) for row in zip(*columns, strict=True)
    ]
    return "\n".join(lines) + "\n"


random = np.random.default_rng(0)
A, B = random.normal(size=(2, 40)).round(3)
KIND, OUTCOME = np.arange(40) % 3, (A > 0).astype(int)
DUMMIES, NAMES = np.eye(3, dtype=int)[:, KIND], np.array(["ash", "elm", "oak"])[KIND]


@pytest.mark.parametrize("gap", ["", "NA", "?", "n/a", "NaN", "#N/A", "-"])
@pytest.mark.parametrize("header", ["a,b,y", None])
@pytest.mark.parametrize("rows", [[0], [5, 39], range(2, 39)])
def test_gaps_count_only_in_the_columns_in_use(read, gap, header, rows):
    text = csv_of(A, [gap if k in rows else b for k, b in enumerate(B)], NAMES, header=header)
    assert read(text, ignore=1).X.tolist() == [A.tolist()]
    with pytest.raises(ValueError, match=f"{len(rows)} of 40 rows have gaps.*--skip-incomplete"):
        read(text)
    table = read(text, skip_incomplete=True)
    assert table.X.tolist() == np.delete([A, B], rows, 1).tolist()
    assert [table.classes[k] for k in table.Y.argmax(0)] == np.delete(NAMES, rows).tolist()
    assert f"Skipped {len(rows)} of 40 rows" in table.notes[0]


def test_only_gaps_are_skipped(read):
    text = csv_of(NAMES, A, B, A > B, header="y,a,b,c")
    with pytest.raises(ValueError, match="line 42, column 2 .a.: the value is missing. 1 of 41"):
        read(text + "ash,,,\n", target="y")
    table = read(text + "pine,,,\n,1,2,True\nash,1,2,\n", target="y", skip_incomplete=True)
    assert (table.X.shape, table.classes) == ((3, 40), ["ash", "elm", "oak"])
    with pytest.raises(ValueError, match="'l.5' is not a finite number"):
        read(text + "ash,l.5,2,True\n", target="y", skip_incomplete=True)
    with pytest.raises(ValueError, match="1 of 1 rows"):
        read("a,b,y\n1,,p\n", skip_incomplete=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            csv_of(OUTCOME, B, *DUMMIES, header="Renewed,Age,Town_A,Town_B,Town_C"),
            r"Town_A \+ Town_B \+ Town_C or Renewed.*--target",
        ),
        (csv_of(B, OUTCOME, *DUMMIES, header="Age,Renewed,A,B,C"), "or Renewed.*--target"),
        (csv_of(OUTCOME, B, *DUMMIES[1:], header="Renewed,Age,B,C"), "C or Renewed.*--target"),
        (csv_of(OUTCOME, B, *DUMMIES), "or column 1.*--target"),
        (csv_of(np.arange(40) % 10, A, B, [0] * 40), "or column 1.*--target"),
        (csv_of(A, B, [0] * 40), "column 3 never changes.*--target"),
        (csv_of(A, B, ["lab"] * 40), "column 3 never changes.*--target"),
        (csv_of(A, B, [1] * 40, [0] * 40), "never changes.*--target"),
        (csv_of(A, B, np.arange(40) % 25 * 1j), "does not look like classes.*--target"),
        (csv_of(range(40), A, NAMES), "column 1 may number the rows.*--ignore"),
        (csv_of(random.permutation(40) + 101, A, NAMES), "column 1 may number the rows"),
        (csv_of([*random.integers(10**5, 10**7, 38), 842302, 842302], A, KIND), "--ignore"),
        (csv_of(A, B, NAMES, header="400,410,species"), "line 1.*--header"),
        (csv_of(A[:4], B[:4], NAMES[:4], header="400,410,species"), "line 1.*--header"),
        (csv_of(A, B, KIND, header="400,410,species"), "line 1.*--header"),
        (csv_of(A, B, A + B, KIND, header="400,410,420,430"), "line 1.*--header"),
        (csv_of(A, B, NAMES, header="<0.1,<0.2,c"), "line 1.*--header"),
        ("% trees\n@RELATION trees\n@ATTRIBUTE a REAL\n@DATA\n1,'p'\n2,'q'\n", "ARFF"),
    ],
    ids=lambda value: value[:30],
)
def test_doubt_is_refused_with_the_option_that_settles_it(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_the_options_do_settle_it(read):
    text = csv_of(OUTCOME, B, *DUMMIES, header="Renewed,Age,Town_A,Town_B,Town_C")
    assert read(text, target="renewed").Y[1].tolist() == OUTCOME.tolist()
    text = csv_of(range(40), A, NAMES)
    assert read(text, ignore=0).X.tolist() == [A.tolist()]
    assert read(text, keep=0).X.tolist() == [[*range(40)], A.tolist()]
    assert read("id,a,y\n" + text, keep="id").features == ["id", "a"]
    text = csv_of(A, B, NAMES, header="400,410,species")
    assert read(text, header=True).features == ["400", "410"]
    assert read(text, header=False).X[:, 0].tolist() == [400, 410]
    with pytest.raises(ValueError, match="'ash' is not a finite number"):
        read(text, header=True, regression=True)


@pytest.mark.parametrize(
    "text",
    [
        csv_of(OUTCOME, B, KIND, header="smokes,age,y"),
        csv_of(OUTCOME, B > 0, KIND).replace("True", "1").replace("False", "0"),
        csv_of(A, B, *DUMMIES, header="a,b,ash,elm,oak"),
        csv_of(A, B, NAMES, header="Na,K,kind"),
        csv_of(A, B, NAMES).replace(",", ", ").replace("ash", '"ash"', 1),
    ],
    ids=range(5),
)
def test_what_leaves_no_doubt_is_read(read, text):
    table = read(text)
    assert (len(table.X), table.Y.argmax(0).tolist(), table.notes) == (2, KIND.tolist(), [])


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ((A, KIND, NAMES), {"target": "y"}),
        ((A, 7 - 2 * KIND, KIND), {}),
        ((A, DUMMIES[1], KIND), {}),
        ((A, 1.8 * B + 32, B), {"regression": True}),
    ],
)
def test_a_feature_that_is_the_label_is_noted(read, columns, options):
    (note,) = read(csv_of(*columns, header="a,copy,y"), **options).notes
    assert "copy follows from the labels" in note


def test_merged_and_lone_classes_are_noted(read):
    text = "a,y\n1,Co\n2,CO\n3,Co\n4,Na\n5,+\n6,-\n7,+\n8,-\n"
    table = read(text)
    assert table.classes == ["+", "-", "Co", "Na"]
    assert table.notes == [
        "Counted 'CO' as 'Co'; see --keep-case.",
        "Classes with only one row: 1, such as 'Na'.",
    ]
    assert read(text, keep_case=True).classes == ["+", "-", "CO", "Co", "Na"]


@pytest.mark.parametrize("separator", [",", " "])
def test_a_wide_table(read, separator):
    values = random.normal(size=(15_000, 2))
    assert np.array_equal(read(csv_of(*values, "pq").replace(",", separator)).X, values)


def test_text_with_spaces_does_not_hide_the_separator(read):
    text = csv_of(["< 0 DM", "1 - 200 DM", "none"] * 3, A[:9], "pqp" * 3, header="balance,a,class")
    assert read(text, ignore="balance").X.tolist() == [A[:9].tolist()]


@pytest.mark.parametrize(
    ("text", "gap"),
    [
        ("length,width\n1,2\n,\n3,4\n,\n", 1),
        ("length,width\n,\n1,2\n\n3,4\n", 0),
        (",\n1,2\n3,4\n", 0),
        ("1,2,ash\n5,NA,elm\n3,4,\n", 1),
    ],
)
def test_new_rows_keep_their_places(read, text, gap):
    net = nn.mlp([2, 3]).adapt_to(read(CLEAN))
    with pytest.raises(ValueError, match="1 of 3 rows have gaps"):
        read(text, net, reader=nn.read_features)
    found = read(text, net, reader=nn.read_features, skip_incomplete=True)
    np.testing.assert_array_equal(found, np.insert([[1.0, 3], [2, 4]], gap, np.nan, 1))


def test_a_blank_line_in_a_single_column_is_a_gap(read):
    with pytest.raises(ValueError, match="line 2.*missing"):
        read("1\n\n3\n", nn.mlp([1, 2]), reader=nn.read_features)


def test_options_settle_what_is_ambiguous(read):
    text = "a\tb\n1,234\tx\n2,500\ty\n"
    assert read(text, decimal=",").X.tolist() == [[1.234, 2.5]]
    assert read(text, decimal=".").X.tolist() == [[1234, 2500]]
    assert read("2019,2020,9\n1,2,0\n3,4,1\n", header=True).features == ["2019", "2020"]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").X.tolist() == X


@given(
    st.lists(st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=3), min_size=2, max_size=6),
    st.sampled_from([" ", ",", ";", "\t"]),
    st.booleans(),
)
def test_numbers_come_back_exactly(tmp_path_factory, rows, separator, has_header):
    path = tmp_path_factory.mktemp("table") / "data.txt"
    lines = [["a", "b", "c", "kind"]] * has_header + [
        [*map(repr, row), "pq"[k % 2]] for k, row in enumerate(rows)
    ]
    path.write_text("\n".join(map(separator.join, lines)))
    assert nn.read_table(path).X.T.tolist() == rows


@pytest.mark.parametrize(
    "text",
    [
        "length,width,kind\n1,2,ash\n",
        "Width,Length\n2,1\n",
        "1,2\n",
        "1 2 elm\n",
        "length,width,kind\n1,2,\n",
        "id,note,width,length\n7,tall,2,1\n",
    ],
)
def test_new_rows_with_or_without_labels(read, text):
    net = nn.mlp([2, 3]).adapt_to(read(CLEAN))
    assert read(text, net, reader=nn.read_features).tolist() == [[1], [2]]


def test_new_rows_that_do_not_fit(read):
    net = nn.mlp([2, 3]).adapt_to(read(CLEAN))
    for text, message in [
        ("length,height\n1,2\n", "no column 'width'"),
        ("1,2,3,4\n", "takes 2"),
        ("0,1,2\n", "takes 2"),
        ("width in cm, length in cm\n2 1\n", "does not fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(text, net, reader=nn.read_features)


def test_a_split_takes_evenly_from_each_class():
    training, held_out = nn.read_iris().split(0.2, seed=3)
    assert (training.Y.sum(1).tolist(), held_out.Y.sum(1).tolist()) == ([40] * 3, [10] * 3)
