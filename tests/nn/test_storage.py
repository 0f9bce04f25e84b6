from pathlib import Path

import numpy as np
import pytest
from witness import assert_same

import nn

VERSION_1 = Path(__file__).with_name("network-version-1.npz")
X = np.array([[5.0, 7.0], [3.5, 3.0], [1.5, 6.0], [0.2, 2.0]])


@pytest.mark.parametrize("classes", [["a", "权重\n", "=c"], []])
def test_everything_comes_back(tmp_path, classes):
    table = nn.read_iris()
    table.classes = classes
    net = nn.mlp([4, 5, 3], "relu", "tanh", "mse", 0.25, dtype=np.float32).adapt_to(table)
    net.save(tmp_path / "net")
    loaded = nn.load(tmp_path / "net")
    assert (repr(loaded), loaded.classes, loaded.features) == (repr(net), classes, table.features)
    assert_same([loaded.parameters(), loaded.predict(X)], [net.parameters(), net.predict(X)], 0)


def test_version_1_still_opens():
    net = nn.load(VERSION_1)
    assert repr(net) == "Network(4-4-4-3; sigmoid, sigmoid, sigmoid; bce; l2=0.08)"
    assert [net.classes[k] for k in net.classify(X)] == ["setosa", "virginica"]
    np.testing.assert_allclose(net.predict(X)[0], [0.990380238343, 0.000895610118603], rtol=1e-9)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(file, **arrays):
        file.write(b"PK")
        raise OSError("no space left")

    (path := tmp_path / "net.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="no space"):
        nn.mlp([2, 2]).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_subclass_is_refused(tmp_path):
    class Doubled(nn.Dense):
        def forward(self, a):
            return super().forward(2 * a)

    class Own(nn.Network):
        pass

    W, b = np.ones((1, 2)), np.ones(1)
    for net, name in [(nn.Network([Doubled(W, b)]), "Doubled"), (Own([nn.Dense(W, b)]), "Own")]:
        with pytest.raises(TypeError, match=name):
            net.save(tmp_path / "net.npz")
    assert not any(tmp_path.iterdir())


def changed(**entries):
    return lambda path: np.savez(path, **{**np.load(VERSION_1), **entries})


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_bytes(VERSION_1.read_bytes()[:900]), "cut short"),
        (lambda path: path.write_bytes(b""), "not a saved network"),
        (lambda path: path.write_text("1,2,3"), "not a saved network"),
        (lambda path: np.savez(path, x=np.ones(3)), "something else"),
        (changed(version=2), "newer"),
        (changed(parameter0=np.array([print], object)), "damaged"),
        (changed(parameter0=np.ones((9, 9))), "damaged"),
        (changed(scaling=np.ones(3)), "damaged"),
        (changed(header="[]"), "damaged"),
    ],
)
def test_other_files_get_a_clear_error(tmp_path, write, message):
    write(tmp_path / "net.npz")
    with pytest.raises(ValueError, match=message):
        nn.load(tmp_path / "net.npz")
