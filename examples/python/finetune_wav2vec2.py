"""Fine-tunes wav2vec2 with CTC for a few steps, from a Parquet file with `audio` and `text`.

python examples/python/finetune_wav2vec2.py speech.parquet run
"""

import sys

import pyarrow.parquet
import transformers

import libcollate
from libcollate import transforms as T
from libcollate.huggingface import Trainer

parquet, folder, name = sys.argv[1], sys.argv[2], "facebook/wav2vec2-base-960h"
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
# The checkpoint has no trained embedding for masked frames, so none are masked.
model = transformers.Wav2Vec2ForCTC.from_pretrained(
    name, ctc_loss_reduction="mean", mask_time_prob=0
)
model.freeze_feature_encoder()

rows = pyarrow.parquet.read_table(parquet).to_pylist()
records = ({"audio": r["audio"], "labels": tokenizer(r["text"].upper()).input_ids} for r in rows)
libcollate.write(records, f"{folder}/data", sample_rate=16000, overwrite=True)
loader = libcollate.Loader(
    f"{folder}/data",
    batch_seconds=20,
    max_seconds=20,
    transforms=[T.Level(standardize=True)],
    pad_value={"labels": -100},
    rename={"audio": "input_values"},  # this model was trained with no attention mask
)

args = transformers.TrainingArguments(folder, max_steps=3, logging_steps=1, save_only_model=True)
Trainer(model, args, train_dataset=loader).train()
