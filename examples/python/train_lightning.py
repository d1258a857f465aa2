"""Trains a spoken-digit classifier with Lightning, in two processes of its own launcher.

python examples/python/train_lightning.py data/sample.tsv digits
"""

import os

import digits
import lightning
import torch

import libcollate


class Digits(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = digits.Classifier()
        self.right = self.clips = 0

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=2e-3)

    def training_step(self, batch: libcollate.Batch) -> torch.Tensor:
        scores = self.model(batch["audio"], batch["audio_lengths"])
        return torch.nn.functional.cross_entropy(scores, batch["label"])

    def test_step(self, batch: libcollate.Batch) -> None:
        right = self.model(batch["audio"], batch["audio_lengths"]).argmax(1) == batch["label"]
        valid = batch["record_valid"]  # false on rows that only even out the ranks
        self.right += int((right & valid).sum())
        self.clips += int(valid.sum())

    def on_test_epoch_end(self) -> None:
        counts = torch.tensor([self.right, self.clips], device=self.device)
        right, clips = self.trainer.strategy.reduce(counts, reduce_op="sum").tolist()
        self.print(f"held-out accuracy: {right} of {clips}")


def main() -> None:
    arguments = digits.parse_arguments(__doc__)
    if "LOCAL_RANK" not in os.environ:  # the first process, which starts the other in fit()
        digits.convert(arguments.manifest, arguments.folder)

    # These need no sampler, and no ranks yet: they take Lightning's when it first uses them.
    device = "cuda" if torch.cuda.device_count() >= 2 else "cpu"
    train = libcollate.Loader(arguments.folder / "train", batch_size=8, device=device)
    test = libcollate.Loader(arguments.folder / "test", batch_size=32, shuffle=False, device=device)

    lightning.seed_everything(0)
    module = Digits()
    trainer = lightning.Trainer(
        accelerator=device,
        devices=2,
        strategy="ddp",
        max_epochs=arguments.epochs,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(module, train)
    trainer.test(module, test, verbose=False)


if __name__ == "__main__":
    main()
