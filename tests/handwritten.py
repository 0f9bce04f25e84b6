"""Backpropagation as students write it, with a switch for each known mistake.

Plain NumPy in the network's own dtype. It shares no code with `nn`, and takes only the weights,
the activations, the loss and λ from a network.
"""

import numpy as np

STYLES = ("mean_in_delta", "mean_in_gradients", "loop", "rows")

AT_THE_OUTPUT = """mse_missing_two mse_missing_output_mean error_sign missing_output_slope
    extra_output_slope softmax_diagonal""".split()  # noqa: SIM905
IN_ANY_LAYER = """missing_batch_mean repeated_batch_mean bias_not_summed bias_summed_over_all
    bias_wrong_axis bias_mean_twice bias_missing_batch_mean bias_flat missing_slope
    error_passed_down l2_missing l2_doubled l2_sign l2_missing_batch_mean l2_on_bias
    activation_twice slope_formula_on_z slope_sign slope_is_activation wrong_activation_slope
    relu_mask_always_true relu_mask_on_gradient missing_transpose weight_gradient_transposed
    weights_updated_early gradient_for_weights weight_gradient_uses_z
    last_sample_only""".split()  # noqa: SIM905
MISTAKES = AT_THE_OUTPUT + IN_ANY_LAYER
INVENTED = ["slope_squared", "weights_in_absolute_value", "samples_reversed", "l1_penalty"]


def activate(kind, z, units=0):
    if kind == "sigmoid":
        return 1 / (1 + np.exp(-z))
    if kind == "softmax":
        e = np.exp(z - z.max(axis=units, keepdims=True))
        return e / e.sum(axis=units, keepdims=True)
    return {"tanh": np.tanh(z), "relu": np.maximum(z, 0), "linear": z}[kind]


class Program:
    """`bugs` maps a mistake to its layer (from 1), or to None for every layer.

    `habit` is any integer, and picks among the ways to write the same line, right or wrong.
    """

    def __init__(self, net, style, bugs=None, habit=0, dtype=None, on_at_zero=False):
        self.dtype = dtype or net.layers[0].W.dtype
        layers = dict(enumerate(net.layers, 1))
        self.W = {k: layer.W.data.astype(self.dtype) for k, layer in layers.items()}
        self.b = {k: layer.b.data.astype(self.dtype) for k, layer in layers.items()}
        self.kind = {k: layer.activation for k, layer in layers.items()}
        self.L, self.loss, self.lam = len(layers), net.loss, float(net.l2)
        self.style, self.bugs, self.habit, self.on_at_zero = style, bugs or {}, habit, on_at_zero
        self.units, self.samples = (1, 0) if style == "rows" else (0, 1)
        if style == "rows":
            self.W = {k: W.T.copy() for k, W in self.W.items()}
            self.b = {k: b.T.copy() for k, b in self.b.items()}

    def run(self, X, Y):
        """The lists `dW`, `db` and `deltas`. `X` and `Y` are in the program's own layout."""
        X, Y = X.astype(self.dtype), Y.astype(self.dtype)
        self.m = X.shape[self.samples]
        with np.errstate(all="ignore"):
            found = self.one_at_a_time(X, Y) if self.style == "loop" else self.all_at_once(X, Y)
        names = ("dW", "db", "deltas")
        return {n: [d[k] for k in sorted(d)] for n, d in zip(names, found, strict=True)}

    def has(self, bug, k):
        return bug in self.bugs and self.bugs[bug] in (None, k)

    def either(self, *ways):
        return ways[self.habit % len(ways)]

    def forward(self, X):
        Z, A = {0: X}, {0: X}
        for k, W in self.W.items():
            Z[k] = (A[k - 1] @ W if self.style == "rows" else W @ A[k - 1]) + self.b[k]
            A[k] = activate(self.kind[k], Z[k], self.units)
        return Z, A

    def through_activation(self, k, dA, z, a):
        kind = self.kind[k]
        if kind == "softmax":
            if self.has("softmax_diagonal", k):
                return dA * a * (1 - a)
            return a * (dA - (dA * a).sum(axis=self.units, keepdims=True))
        if self.has("missing_slope", k) and k < self.L:
            return dA
        if self.has("slope_is_activation", k) and kind != "linear":
            return dA * a
        if self.has("wrong_activation_slope", k):
            if kind == "sigmoid":
                return dA * (1 - self.either(a, np.tanh(z)) ** 2)
            s = self.either(a, activate("sigmoid", z))
            return dA * s * (1 - s)
        if kind == "linear":
            return dA
        if kind == "relu":
            if self.has("relu_mask_always_true", k):
                return dA * (a >= 0)
            if self.has("relu_mask_on_gradient", k):
                return dA * (dA > 0)
            return dA * (z >= 0 if self.on_at_zero else z > 0)
        if self.has("activation_twice", k):
            a = activate(kind, a)
        if self.has("slope_formula_on_z", k):
            a = z
        if kind == "tanh":
            slope = 1 - a**2
        else:
            slope = a * (a - 1) if self.has("slope_sign", k) else a * (1 - a)
        return dA * (slope**2 if self.has("slope_squared", k) else slope)

    def output_error(self, z, a, y):
        """∂/∂a and ∂/∂z of each sample's own loss: no 1/m yet."""
        L = self.L
        error = y - a if self.has("error_sign", L) else a - y
        if self.loss == "mse":
            dA = error if self.has("mse_missing_two", L) else 2 * error
            if not self.has("mse_missing_output_mean", L):
                dA = dA / y.shape[self.units]
            dZ = self.through_activation(L, dA, z, a)
        else:
            dA = -y / a + (1 - y) / (1 - a) if self.loss == "bce" else -y / a
            dA = -dA if self.has("error_sign", L) else dA
            dZ = error * a * (1 - a) if self.has("extra_output_slope", L) else error
            if self.loss == "cross_entropy" and self.has("softmax_diagonal", L):
                dZ = self.through_activation(L, dA, z, a)
        return dA, dA if self.has("missing_output_slope", L) else dZ

    def weight_product(self, k, dZ, Z, A):
        below = Z[k - 1] if self.has("weight_gradient_uses_z", k) else A[k - 1]
        if self.has("samples_reversed", k):
            below = np.flip(below, self.samples)
        if self.has("weight_gradient_transposed", k):
            return dZ.T @ below if self.style == "rows" else below @ dZ.T
        return below.T @ dZ if self.style == "rows" else dZ @ below.T

    def bias_sum(self, k, dZ):
        if self.has("bias_not_summed", k):
            return dZ
        if self.has("bias_summed_over_all", k):
            return self.either(np.sum(dZ), np.zeros_like(self.b[k]) + np.sum(dZ))
        if self.has("bias_wrong_axis", k):
            total = dZ.sum(axis=self.units)
            return self.either(total, total.reshape(1, -1), total.reshape(-1, 1))
        if self.has("bias_mean_twice", k):
            return dZ.mean(axis=self.samples, keepdims=True)
        if self.style == "rows":  # A flat bias is right in this layout.
            return dZ.sum(axis=0, keepdims=self.either(True, False))
        return dZ.sum(axis=1, keepdims=not self.has("bias_flat", k))

    def finish(self, k, dW, db, m):
        """Divide the sums by `m` and add the penalty."""
        if not self.has("missing_batch_mean", k):
            dW = dW / m
            db = db if self.has("bias_missing_batch_mean", k) else db / m
        rate = self.lam if self.has("l2_missing_batch_mean", k) else self.lam / self.m
        if self.has("l2_on_bias", k):
            db = db + rate * self.b[k]
        if not rate or self.has("l2_missing", k):
            return dW, db
        W = np.sign(self.W[k]) if self.has("l1_penalty", k) else self.W[k]
        if self.has("weight_gradient_transposed", k):
            W = self.either(W, W.T) if W.shape == dW.shape else W.T
        penalty = 2 * rate * W if self.has("l2_doubled", k) else rate * W
        return dW - penalty if self.has("l2_sign", k) else dW + penalty, db

    def pass_down(self, k, dA, dZ, W):
        error = dA if self.has("error_passed_down", k) else dZ
        W = np.abs(W) if self.has("weights_in_absolute_value", k) else W
        W = W if self.has("missing_transpose", k) else W.T
        dA = error @ W if self.style == "rows" else W @ error
        return dA / self.m if self.has("repeated_batch_mean", k) else dA

    def all_at_once(self, X, Y):
        Z, A = self.forward(X)
        dA, dZ = self.output_error(Z[self.L], A[self.L], Y)
        early = self.style == "mean_in_delta" or (self.style == "rows" and self.habit % 5 < 3)
        if early and not self.has("missing_batch_mean", self.L):
            dA, dZ = dA / self.m, dZ / self.m
        dW, db, deltas = {}, {}, {}
        for k in range(self.L, 0, -1):
            deltas[k] = dZ
            sums = self.weight_product(k, dZ, Z, A), self.bias_sum(k, dZ)
            dW[k], db[k] = self.finish(k, *sums, 1 if early else self.m)
            if k > 1:
                W = dW[k] if self.has("gradient_for_weights", k) else self.W[k]
                if self.has("weights_updated_early", k):
                    W = W - self.either(0.1, 0.3, 0.5, 1.0, 0.05) * dW[k]
                dA = self.pass_down(k, dA, dZ, W)
                dZ = self.through_activation(k - 1, dA, Z[k - 1], A[k - 1])
        return dW, db, deltas

    def one_at_a_time(self, X, Y):
        dW, db = dict.fromkeys(self.W, 0), dict.fromkeys(self.W, 0)
        columns = {k: [] for k in self.W}
        for i in range(self.m):
            z, a = self.forward(X[:, [i]])
            da, dz = self.output_error(z[self.L], a[self.L], Y[:, [i]])
            for k in range(self.L, 0, -1):
                columns[k].append(dz)
                if self.has("last_sample_only", k):
                    dW[k], db[k] = self.weight_product(k, dz, z, a), dz
                else:
                    dW[k] = dW[k] + self.weight_product(k, dz, z, a)
                    db[k] = db[k] + dz
                if k > 1:
                    da = self.pass_down(k, da, dz, self.W[k])
                    dz = self.through_activation(k - 1, da, z[k - 1], a[k - 1])
        for k in self.W:
            dW[k], db[k] = self.finish(k, dW[k], db[k], self.m)
        return dW, db, {k: np.hstack(columns[k]) for k in self.W}
