"""The networks' activations, for arrays and for kernels."""

import dataclasses

import jax

from jdepth.kernels.language import Value, at_most, where


@dataclasses.dataclass(frozen=True)
class Activation:
    """`slope` applies below zero. With `capped`, nothing exceeds 6."""

    slope: float = 1.0
    capped: bool = False

    def __call__(self, x: jax.Array) -> jax.Array:
        if self.slope:
            return x if self == IDENTITY else jax.nn.leaky_relu(x, self.slope)
        return jax.nn.relu6(x) if self.capped else jax.nn.relu(x)

    def forward(self, x: Value) -> Value:
        if self != IDENTITY:
            x = where(x < 0, x * self.slope if self.slope else 0, x)
        return at_most(x, 6) if self.capped else x

    def backward(self, y: Value, dy: Value) -> Value:
        """`y` may be the input or the output: the slope is the same at both."""
        if self != IDENTITY:
            dy = where(y > 0, dy, dy * self.slope if self.slope else 0)
        return where(y < 6, dy, 0) if self.capped else dy


IDENTITY, RELU, RELU6, LEAKY = Activation(), Activation(0.0), Activation(0.0, capped=True), Activation(0.2)
