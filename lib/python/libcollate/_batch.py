"""What a loader or a collator hands over."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ._frameworks import Framework, find_framework
from ._native import Tensor
from ._repr import describe_batch


def insert(tree: dict[Any, Any], path: tuple[Any, ...], value: Any) -> None:
    for part in path[:-1]:
        tree = tree.setdefault(part, {})
    tree[path[-1]] = value


def _map_tensors(tree: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    def visit(value: Any) -> Any:
        if isinstance(value, dict):
            return _map_tensors(value, change)
        return change(value) if hasattr(value, "to") else value

    return {name: visit(value) for name, value in tree.items()}


class _Origin(NamedTuple):
    """What lies behind one tensor of a batch on a GPU."""

    tensor: Tensor
    framework: Framework

    def host_copy(self) -> Any:
        """None for an array."""
        tensor, data = self.tensor, self.tensor._host_bytes()
        return None if data is None else self.framework.from_bytes(tensor.dtype, tensor.shape, data)

    def use_stream(self, stream: Any) -> None:
        self.tensor._use_stream(getattr(stream, "cuda_stream", stream))


# By the id of a framework's tensor, while that lives. DDP and Trainer rebuild a batch from its
# items, so only they lead back here. An attribute would end up in the tensor's pickles.
_known: dict[int, tuple[weakref.ref[Any], _Origin]] = {}


def _remember(value: Any, origin: _Origin) -> None:
    key, forget = id(value), _known.pop
    _known[key] = weakref.ref(value, lambda _: forget(key, None)), origin


def _origin_of(value: Any) -> _Origin | None:
    if isinstance(value, Tensor):
        return None if value.device == "cpu" else _Origin(value, find_framework("dlpack"))
    return _known[id(value)][1] if id(value) in _known else None


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


class _HostValues(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise KeyError(f"{name!r} has no host copy. Numbers and lengths do: {list(self)}")


def _host_copy(name: str, fields: Mapping[str, Any]) -> Any:
    """Numbers and lengths have at most one dimension. So may packed arrays, which have lengths."""
    value = fields[name]
    if origin := _origin_of(value):
        return origin.host_copy()
    if not hasattr(value, "shape") or len(value.shape) > 1 or f"{name}_lengths" in fields:
        return None
    return value.cpu() if hasattr(value, "cpu") else value


def _those_with_copies(copies: Iterable[tuple[str, Any]]) -> _HostValues:
    return _HostValues((name, copy) for name, copy in copies if copy is not None)


class Batch(dict[str, Any]):
    """A dict of tensors, and of lists of text.

    Each tensor stays valid for as long as it is referenced, with or without its batch.
    """

    _origins: Mapping[str, _Origin] | None = None  # on a GPU, as it was handed over
    _host: _HostValues | None = None

    @classmethod
    def _adopt(cls, fields: Mapping[str, Tensor | list[str]], framework: Framework) -> Batch:
        batch, on_gpu = cls(fields), {}
        for name, value in fields.items():
            if isinstance(value, list):
                continue
            if value.device == "cpu":
                batch[name] = framework.adopt(value)
            else:
                on_gpu[name] = value
        if on_gpu:
            batch.update(framework.adopt_on_gpu(on_gpu))
            batch._origins = {
                name: _Origin(tensor, framework)
                for name, tensor in on_gpu.items()
                if framework.shares_gpu_memory or tensor._host_bytes() is not None
            }
            for name, origin in batch._origins.items():
                if batch[name] is not on_gpu[name]:
                    _remember(batch[name], origin)
        return batch

    def _like(self, fields: Mapping[str, Any]) -> Batch:
        batch = Batch(fields)
        batch._origins = self._origins
        return batch

    def _flat_items(self) -> list[tuple[str, Any]]:
        return list(_leaves(self))

    @property
    def host(self) -> Mapping[str, Any]:
        """Numbers and lengths on the CPU, by dotted name, read without waiting for the GPU.

        pack_padded_sequence and ctc_loss want their lengths there.
        """
        if self._origins is None:
            fields = dict(self._flat_items())
            return _those_with_copies((name, _host_copy(name, fields)) for name in fields)
        if self._host is None:
            origins = self._origins.items()
            self._host = _those_with_copies((name, each.host_copy()) for name, each in origins)
        return self._host

    def nested(self) -> dict[str, Any]:
        """The same tensors, with "audio.array" as ["audio"]["array"].

        Where "audio" is itself a field, the names under it stay as they are.
        """
        tree: dict[str, Any] = {}
        for name, value in self.items():
            parts = name.split(".")
            depth = 1
            while depth < len(parts) and ".".join(parts[:depth]) not in self:
                depth += 1
            insert(tree, (*parts[: depth - 1], ".".join(parts[depth - 1 :])), value)
        return tree

    def record_stream(self, stream: Any) -> None:
        """Announces a further CUDA stream that will use this batch; does nothing on the CPU.

        The stream waits for the batch, and the batch's memory is not reused before the stream's
        work is done. torch.Tensor.record_stream ignores memory that is not PyTorch's own.

        Args:
            stream: A torch.cuda.Stream, or a cudaStream_t as an integer.
        """
        for origin in (self._origins or {}).values():
            origin.use_stream(stream)
        for _, value in _leaves(self):
            # A view has its memory from its base.
            if found := _origin_of(value) or _origin_of(getattr(value, "_base", None)):
                found.use_stream(stream)
            elif getattr(value, "is_cuda", False) and hasattr(stream, "cuda_stream"):
                value.record_stream(stream)  # a cast or a copy, which is PyTorch's own

    def to(self, device: Any, non_blocking: bool = False) -> Batch:
        """Moves PyTorch tensors as Tensor.to does. Those already there are not copied."""
        moved = _map_tensors(self, lambda tensor: tensor.to(device, non_blocking=non_blocking))
        pairs = zip(_leaves(self), _leaves(moved), strict=True)
        stayed = all(old is new for (_, old), (_, new) in pairs)
        return self._like(moved) if stayed else Batch(moved)  # a copy must not pin the original

    def copy(self) -> Batch:
        """A shallow copy, which shares the tensors."""
        return self._like(self)

    __copy__ = copy

    def __repr__(self) -> str:
        return describe_batch(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (dict(self),)
