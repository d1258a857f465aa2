"""A script that Lightning starts again, or forks, for its second rank."""

import json
import os
import sys

import lightning
from lightning_support import Recorder

import libcollate


def say(rank, name, value):
    os.write(1, f"{json.dumps({'rank': rank, name: value})}\n".encode())


class Reporter(Recorder):
    def on_train_end(self):
        say(self.global_rank, "records", [record for _, batch in self.seen for record in batch])


loader = libcollate.Loader(sys.argv[1], batch_size=16)
say(int(os.environ.get("LOCAL_RANK", 0)), "before", len(loader))
quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy=sys.argv[2], max_epochs=1, **quiet
)
trainer.fit(Reporter(), loader)
