"""The hand-over to real JAX on a GPU, and its copy on any device.

It uses unittest alone, since bench/gpu-bundle runs it on machines that have no pytest.
"""

import tempfile
import unittest

import jax
import numpy as np

import libcollate
from libcollate._frameworks import find_framework

HAS_GPU = any(device.platform == "gpu" for device in jax.devices())


class HandOver(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = folder.name
        self.audio = np.random.default_rng(0).random((40, 4, 50_000), "float32")
        libcollate.write(({"audio": row} for row in self.audio.reshape(160, -1)), self.folder)

    def loader(self, device, framework="jax"):
        options = {"batch_size": 4, "prefetch": 2, "pool_bytes": 0, "shuffle": False}
        return libcollate.Loader(self.folder, device=device, framework=framework, **options)

    def test_the_copy_shares_no_memory_and_may_be_donated(self):
        double = jax.jit(lambda audio: 2 * audio, donate_argnums=0)
        doubled = []
        for batch in self.loader("cpu", "dlpack"):
            copy = find_framework("jax").adopt_on_gpu({"audio": batch["audio"]})["audio"]
            ours = np.from_dlpack(batch["audio"]).ctypes.data
            self.assertNotEqual(copy.unsafe_buffer_pointer(), ours)
            doubled.append(double(copy))
        np.testing.assert_array_equal(np.stack(doubled), 2 * self.audio)

    @unittest.skipUnless(HAS_GPU, "JAX sees no GPU")
    def test_steps_that_are_queued_far_ahead_read_their_own_batches(self):
        @jax.jit
        def step(weights, audio):
            weights = jax.lax.fori_loop(0, 20, lambda _, w: jax.numpy.tanh(w @ w), weights)
            return weights, jax.numpy.where(weights[0, 0] < 2, audio, 0)

        weights, seen = jax.numpy.ones((4096, 4096)), []
        for batch in self.loader("cuda"):
            weights, audio = step(weights, batch["audio"])
            seen.append(audio)
        np.testing.assert_array_equal(np.stack(seen), self.audio)


if __name__ == "__main__":
    if not HAS_GPU:  # or skipping would look like a pass
        raise SystemExit("JAX sees no GPU")
    unittest.main(verbosity=2)
