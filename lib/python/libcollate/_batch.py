"""What a loader or a collator hands over."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ._frameworks import Framework
from ._native import Tensor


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


class _Origin:
    """The library's tensors behind a batch on a GPU, by their dotted names."""

    def __init__(self, fields: Mapping[str, Any], framework: Framework) -> None:
        self.tensors = {name: value for name, value in fields.items() if isinstance(value, Tensor)}
        self.framework = framework

    def host_copies(self) -> dict[str, Any]:
        return {
            name: self.framework.from_bytes(tensor.dtype, tensor.shape, data)
            for name, tensor in self.tensors.items()
            if (data := tensor._host_bytes()) is not None
        }


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


class _HostValues(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise KeyError(f"{name!r} has no host copy. Numbers and lengths do: {', '.join(self)}")


def _numbers_and_lengths(fields: Mapping[str, Any]) -> _HostValues:
    """They have at most one dimension. So may packed arrays, but those have lengths."""
    return _HostValues(
        (name, value.cpu() if hasattr(value, "cpu") else value)
        for name, value in fields.items()
        if hasattr(value, "shape") and len(value.shape) <= 1 and f"{name}_lengths" not in fields
    )


class Batch(dict[str, Any]):
    """A dict of tensors, and of lists of text.

    Each tensor stays valid for as long as it is referenced, with or without its batch.
    """

    _origin: _Origin | None = None
    _host: _HostValues | None = None

    @classmethod
    def _adopt(cls, fields: Mapping[str, Tensor | list[str]], framework: Framework) -> Batch:
        batch = cls(fields)
        for name, value in fields.items():
            if not isinstance(value, list):
                batch[name] = framework.adopt(value)
                if batch._origin is None and value.device != "cpu":
                    batch._origin = _Origin(fields, framework)
        return batch

    def _like(self, fields: Mapping[str, Any]) -> Batch:
        batch = Batch(fields)
        batch._origin = self._origin
        return batch

    @property
    def host(self) -> Mapping[str, Any]:
        """Numbers and lengths on the CPU, by dotted name, read without waiting for the GPU.

        pack_padded_sequence and ctc_loss want their lengths there.
        """
        if self._origin is None:
            return _numbers_and_lengths(dict(_leaves(self)))
        if self._host is None:
            self._host = _HostValues(self._origin.host_copies())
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
        if self._origin is not None:
            for tensor in self._origin.tensors.values():
                tensor._use_stream(getattr(stream, "cuda_stream", stream))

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

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (dict(self),)
