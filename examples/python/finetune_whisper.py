"""Fine-tunes whisper-tiny's decoder for a few steps, from a Parquet file with `audio` and `text`.

python examples/python/finetune_whisper.py speech.parquet run
"""

import sys

import pyarrow.parquet
import transformers

import libcollate
from libcollate import transforms as T
from libcollate.huggingface import Seq2SeqTrainer

parquet, folder, name = sys.argv[1], sys.argv[2], "openai/whisper-tiny"
tokenizer = transformers.AutoTokenizer.from_pretrained(name, language="en", task="transcribe")
model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
model.freeze_encoder()

rows = pyarrow.parquet.read_table(parquet).to_pylist()
# The model puts the first token back itself.
records = ({"audio": row["audio"], "labels": tokenizer(row["text"]).input_ids[1:]} for row in rows)
libcollate.write(records, f"{folder}/data", sample_rate=16000, overwrite=True)
loader = libcollate.Loader(
    f"{folder}/data",
    batch_size=2,
    max_seconds=30,
    transforms=[T.Features(kind="whisper")],
    fields=["feats", "labels"],
    pad_value={"labels": -100},
)


def collate(batch: libcollate.Batch) -> dict[str, object]:
    return batch | {"input_features": batch["feats"].transpose(1, 2)}  # to [B, bins, frames]


args = transformers.Seq2SeqTrainingArguments(
    folder, max_steps=3, per_device_train_batch_size=2, logging_steps=1, save_only_model=True
)
Seq2SeqTrainer(model, args, data_collator=collate, train_dataset=loader).train()
