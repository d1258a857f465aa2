"""Variable-length records on disk to padded batches on the device, one loader per rank.

    libcollate.write(records, "train")
    for batch in libcollate.Loader("train", batch_size=32):
        loss = model(batch["audio"], batch["audio_lengths"], batch["label"])

Messages go to the logger "libcollate".
"""

from . import _native, distributed, huggingface, transforms
from ._batch import Batch
from ._collator import Collator
from ._convert import convert
from ._dataset import Dataset, Field
from ._loader import Loader
from ._native import DataError
from ._progress import Progress
from ._writer import add_fields, write

__all__ = [
    "Batch",
    "Collator",
    "DataError",
    "Dataset",
    "Field",
    "Loader",
    "Progress",
    "add_fields",
    "convert",
    "distributed",
    "huggingface",
    "transforms",
    "write",
]
__version__ = _native.VERSION

# Pickles name a class by its module, and must outlive the layout of the private ones.
for _public in (Batch, Collator, Dataset, Field, Loader, Progress, add_fields, convert, write):
    _public.__module__ = __name__
