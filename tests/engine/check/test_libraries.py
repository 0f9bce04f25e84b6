"""PyTorch's and JAX's own gradients, with the real libraries."""

import numpy as np
import pytest

import autograd_mini as ag


@pytest.fixture(params=["torch", "jax"])
def library(request):
    """How to make an array, and a cube whose backward function has this slope."""
    module = pytest.importorskip(request.param)

    def torch_cube(slope):
        class Cube(module.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.save_for_backward(x)
                return x**3

            @staticmethod
            def backward(context, g):
                return g * slope(*context.saved_tensors)

        return Cube.apply

    def jax_cube(slope):
        cube = module.custom_vjp(lambda x: x**3)
        cube.defvjp(lambda x: (x**3, x), lambda x, g: (g * slope(x),))
        return cube

    return (
        (module.tensor, torch_cube) if request.param == "torch" else (module.numpy.array, jax_cube)
    )


def test_a_custom_backward_function(library):
    array, cube = library
    x = array([0.5, -1.0, 2.0])
    report = ag.gradcheck(cube(lambda x: 3 * x**2), x, order=2)
    assert report
    assert "engine" not in report.title
    for slope in (lambda x: 2 * x**2, lambda x: 3.0001 * x**2):
        assert ag.gradcheck(cube(slope), x).status == "fail"
    assert ag.gradcheck(cube(lambda x: 3.0001 * x**2), x, rtol=1e-3)


def test_compare_takes_such_functions(library):
    array, cube = library
    x, dout, wrong = array([0.5, -1.0, 2.0]), array([1.0, 2.0, 3.0]), cube(lambda x: 2 * x**2)
    assert ag.compare(wrong, [x], [3 * x**2 * dout], cotangent=dout)
    assert ag.compare(wrong, [x], [2 * x**2 * dout], cotangent=dout).status == "fail"
    assert ag.compare(lambda x: np.sum(x**2), [x], [2 * x])


def test_a_torch_function_on_numpy_arrays_is_refused():
    torch = pytest.importorskip("torch")

    class Square(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * x)
        backward = staticmethod(lambda context, g: g)

    with pytest.raises(TypeError, match="torch tensors"):
        ag.gradcheck(lambda x: Square.apply(x).sum(), np.ones(3))
    with torch.no_grad():
        assert ag.gradcheck(np.sin, np.ones(3))


def test_pytorch_keeps_its_own_meaning():
    torch = pytest.importorskip("torch")
    x = torch.tensor([0.5, -1.0, 2.0], requires_grad=True)
    x.var().backward()  # it divides by n − 1, where NumPy divides by n
    assert ag.compare(lambda x: x.var(), [x], [x.grad])
    assert ag.compare(lambda x: x.var(), [x], [x.grad * 2 / 3]).status == "fail"


def test_a_module_with_float32_weights():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer, labels = torch.nn.Linear(4, 3), torch.tensor([0, 2])
    x = torch.randn(2, 4, requires_grad=True)

    def loss(x, labels):
        return torch.nn.functional.cross_entropy(layer(x), labels)

    assert ag.gradcheck(loss, x, labels)
    assert ag.gradcheck(lambda x: loss(x, labels) + x.detach().sum(), x).status == "fail"
    assert x.grad is None
    assert layer.weight.grad is None


def test_a_backward_that_pytorch_cannot_differentiate():
    torch = pytest.importorskip("torch")

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.x = x.detach()
            return x * x

        @staticmethod
        def backward(context, g):
            return 2 * g * context.x

    report = ag.gradcheck(Square.apply, torch.tensor([1.0, 2.0]), order=2)
    assert [row.status for row in report.rows] == ["pass", "fail"]
