"""A script that Lightning starts again, or forks, for its second rank."""

import json
import os
import sys

import lightning
import torch

import libcollate


def say(rank, name, value):
    os.write(1, f"{json.dumps({'rank': rank, name: value})}\n".encode())


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.seen = []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch):
        self.seen += batch["record_index"].tolist()
        return self.weight.sum()

    def on_train_end(self):
        say(self.global_rank, "records", self.seen)


loader = libcollate.Loader(sys.argv[1], batch_size=16)
say(int(os.environ.get("LOCAL_RANK", 0)), "before", len(loader))
quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy=sys.argv[2], max_epochs=1, **quiet
)
trainer.fit(Recorder(), loader)
