"""Real kernels on JAX's default device. A wrong build aborts, so `jax_check` runs this as a child."""

import json
import sys

import jax
import numpy as np

from jdepth.models import convolution, hardware


def main() -> None:
    hardware.choose()
    print(json.dumps({"backend": jax.default_backend(), "device": hardware.device_name()}), flush=True)
    rng = np.random.default_rng(0)
    image, kernel = rng.random((2, 16, 16, 8), np.float32), rng.random((3, 3, 8, 8), np.float32)
    mix = rng.random((8, 8), np.float32)

    def total(kernel: jax.Array) -> jax.Array:
        features = convolution.dense(
            jax.numpy.asarray(image), kernel, 1, (0, 0), hardware.Compute(native=True)
        )
        return jax.numpy.square(jax.numpy.matmul(features, mix, precision="highest")).sum() / 2

    patches = np.lib.stride_tricks.sliding_window_view(image.astype(float), (3, 3), (1, 2))
    pull = np.einsum("bhwiyx,yxio->bhwo", patches, kernel) @ mix @ mix.T
    expected = np.einsum("bhwiyx,bhwo->yxio", patches, pull)
    if not np.allclose(jax.jit(jax.grad(total))(kernel), expected, rtol=1e-3):
        sys.exit("The gradient is wrong.")


if __name__ == "__main__":
    main()
