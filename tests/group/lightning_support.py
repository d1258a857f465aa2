"""The model that the tests train with Lightning."""

import lightning
import torch


class Recorder(lightning.LightningModule):
    """Keeps each batch's epoch and records."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.seen = []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch):
        self.seen.append((self.current_epoch, batch["record_index"].tolist()))
        return self.weight.sum()
