"""Find a pendulum's damping from noisy angles, by differentiating through the simulation."""

import numpy as np

import autograd_mini as ag


def simulate(damping, steps=200, dt=0.02):
    def step(state, _):
        angle, speed = state
        speed = speed - dt * (9.81 * np.sin(angle) + damping * speed)
        angle = angle + dt * speed
        return (angle, speed), angle

    return ag.scan(step, (1.0, 0.0), length=steps)[1]


observed = simulate(0.35) + np.random.default_rng(0).normal(0, 0.02, 200)
error_and_slope = ag.jit(ag.value_and_grad(lambda damping: ag.mse(simulate(damping), observed)))

damping = 1.0
for _ in range(200):
    error, slope = error_and_slope(damping)
    damping -= 0.8 * slope
print(f"damping = {damping:.3f} (true: 0.35), mean squared error {error:.5f}")
assert abs(damping - 0.35) < 0.02
