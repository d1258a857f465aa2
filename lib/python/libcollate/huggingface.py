"""A Loader under Hugging Face's Trainer and Accelerate.

    from libcollate.huggingface import Trainer

    Trainer(model, args, train_dataset=libcollate.Loader("train", batch_size=8)).train()

`prepare` needs accelerate, and the trainers need transformers too. Each is imported at first use.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._loader import Loader

if TYPE_CHECKING:
    from accelerate import Accelerator

    from ._accelerate import PreparedLoader
    from ._trainer import Seq2SeqTrainer, Trainer

__all__ = ["Seq2SeqTrainer", "Trainer", "prepare"]


def prepare(accelerator: Accelerator, loader: Loader) -> PreparedLoader:
    """Does for a Loader what accelerator.prepare does for a DataLoader. Every rank calls it.

    While the result is iterated, gather_for_metrics drops exactly the filler rows, and accumulate
    syncs on the epoch's last step. save_state and load_state take in its position.

    Returns:
        The loader's batches on the accelerator's device, with its len, set_epoch, set_batches,
        state_dict and load_state_dict.
    """
    from . import _accelerate

    return _accelerate.prepare(accelerator, loader)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _trainer

        return getattr(_trainer, name)
