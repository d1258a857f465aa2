"""Turning the library's tensors into those of PyTorch, NumPy or JAX."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal

import numpy as np

from ._native import Tensor

FrameworkName = Literal["torch", "numpy", "jax", "dlpack"]


def _numpy_dtype(name: str) -> Any:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise ImportError(
            "NumPy has no bfloat16 of its own. Install ml_dtypes, or choose another dtype"
        ) from None
    return np.dtype(ml_dtypes.bfloat16)


class Framework:
    """framework="dlpack", which leaves tensors as they are; the base of the others."""

    name: FrameworkName = "dlpack"
    shares_gpu_memory = True

    def adopt(self, tensor: Tensor) -> Any:
        """Shares the tensor's memory, and makes the framework's current stream wait for it."""
        return tensor

    def adopt_on_gpu(self, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
        return {name: self.adopt(tensor) for name, tensor in tensors.items()}

    def from_bytes(self, dtype: str, shape: tuple[int, ...], data: bytearray) -> Any:
        """A host array that takes over `data`."""
        return np.frombuffer(data, _numpy_dtype(dtype)).reshape(shape)

    def can_use_gpu(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return find_framework, (self.name,)


class _NumPy(Framework):
    name = "numpy"

    def adopt(self, tensor: Any) -> Any:
        if tensor.dtype == "bfloat16":
            return np.from_dlpack(tensor._bfloat16_bits()).view(_numpy_dtype("bfloat16"))
        return np.from_dlpack(tensor)

    def can_use_gpu(self) -> bool:
        return False


class _Torch(Framework):
    name = "torch"

    def __init__(self) -> None:
        import torch

        self._torch: Any = torch

    def adopt(self, tensor: Tensor) -> Any:
        # On the CPU there is no stream to agree on, and a bare capsule is much quicker to take.
        return self._torch.from_dlpack(tensor.__dlpack__() if tensor.device == "cpu" else tensor)

    def from_bytes(self, dtype: str, shape: tuple[int, ...], data: bytearray) -> Any:
        kind = getattr(self._torch, dtype)
        if not data:  # which frombuffer refuses
            return self._torch.empty(shape, dtype=kind, device="cpu")
        return self._torch.frombuffer(data, dtype=kind).view(shape)

    def can_use_gpu(self) -> bool:
        return bool(self._torch.cuda.is_available())


class _Jax(Framework):
    """JAX names a stream that does not compute, and drops a tensor once its last use is queued.

    So nothing tells when shared memory is free, and on a GPU JAX gets a copy. Only that copy
    reads our memory, and its end can be waited for.
    """

    name = "jax"
    shares_gpu_memory = False

    def __init__(self) -> None:
        import jax.dlpack

        def copy(arrays: list[Any]) -> tuple[list[Any], Any]:
            # The last output is ready when the others are, and nobody can donate or delete it.
            return [jax.numpy.copy(array) for array in arrays], jax.numpy.zeros(())

        self._jax: Any = jax
        self._copy = jax.jit(copy)
        self._waiter = ThreadPoolExecutor(1, "libcollate-jax")
        self._copying: Future[None] | None = None

    def adopt(self, tensor: Tensor) -> Any:
        return self._jax.dlpack.from_dlpack(tensor)

    def adopt_on_gpu(self, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
        copies, witness = self._copy([self.adopt(tensor) for tensor in tensors.values()])
        earlier = self._copying
        self._copying = self._waiter.submit(self._hold, list(tensors.values()), witness)
        if earlier:  # or a host that runs ahead of its GPU would hold ever more batches
            earlier.result()
        return dict(zip(tensors, copies, strict=True))

    @staticmethod
    def _hold(tensors: list[Tensor], witness: Any) -> None:
        witness.block_until_ready()
        tensors.clear()

    def can_use_gpu(self) -> bool:
        return any(device.platform == "gpu" for device in self._jax.devices())


_FRAMEWORKS = {kind.name: kind for kind in (_Torch, _NumPy, _Jax, Framework)}


@functools.cache
def find_framework(name: FrameworkName | None) -> Framework:
    if name is None:
        return find_framework("torch" if importlib.util.find_spec("torch") else "numpy")
    if name not in _FRAMEWORKS:
        raise ValueError(f"framework: expected {'|'.join(_FRAMEWORKS)}, not {name!r}")
    return _FRAMEWORKS[name]()
