"""Tiny models, and trainers and loaders with the tests' usual settings."""

import os

import torch
import transformers

import libcollate

RANKS = int(os.environ["WORLD_SIZE"]) if "HUGGINGFACE_HANDOVER" in os.environ else 1
RECORDS = 13  # in batches of 3 on two ranks, rank 1's last batch is one filler
EVERY_RECORD = list(range(RECORDS))
PLANS = {
    "fixed": {"batch_size": 3},
    "budget": {"batch_seconds": 0.25, "buckets": 3},
    "uneven-steps": {"batch_size": 3, "tail": "uneven"},
    "uneven-rows": {"batch_size": 4, "tail": "uneven"},
    "static": {"batch_size": 4, "buckets": 2, "static_shapes": True},
}


def reset_accelerate():
    from accelerate.state import AcceleratorState, GradientState

    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def from_all_ranks(values):
    if RANKS == 1:
        return list(values)
    lists = [None] * RANKS
    torch.distributed.all_gather_object(lists, values)
    return [value for each in lists for value in each]


def open_loader(path, **options):
    return libcollate.Loader(
        path, **{"device": "cpu", "workers": 1, "pad_value": {"labels": -100}} | options
    )


class Speller(torch.nn.Module):
    """Its loss is a mean over the labels. Its output says which records it got."""

    def __init__(self, dropout=0.0):
        super().__init__()
        torch.manual_seed(0)
        self.layers = torch.nn.Sequential(torch.nn.Dropout(dropout), torch.nn.Linear(50, 50))
        self.seen, self.extras = [], set()

    def score(self, audio, labels, reduction="mean"):
        scores = self.layers(audio[:, :50]).view(-1, 10, 5)[..., : labels.shape[1]]
        return torch.nn.functional.cross_entropy(scores, labels, reduction=reduction)

    def forward(self, audio, number, labels, **extras):
        self.extras |= extras.keys()
        if self.training:
            self.seen.append(number.tolist())
        return {"loss": self.score(audio, labels), "logits": number}


def wav2vec2(reduction="mean"):
    """With these norms and a mask, a record's output does not depend on its padding."""
    drops = ("hidden", "activation", "attention", "feat_proj", "final")
    config = transformers.Wav2Vec2Config(
        vocab_size=10,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        conv_dim=[4],
        conv_kernel=[20],
        conv_stride=[20],
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=1,
        feat_extract_norm="layer",
        do_stable_layer_norm=True,
        layerdrop=0.0,
        mask_time_prob=0.0,
        ctc_loss_reduction=reduction,
        **{f"{name}_dropout": 0.0 for name in drops},
    )
    torch.manual_seed(0)
    return transformers.Wav2Vec2ForCTC(config)


FOR_WAV2VEC2 = {
    "mask": ["audio"],
    "rename": {"audio": "input_values", "audio_mask": "attention_mask"},
}


def whisper(frames=20):
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 8}
    config = transformers.WhisperConfig(
        vocab_size=10,
        d_model=8,
        max_source_positions=frames // 2,
        max_target_positions=8,
        pad_token_id=0,
        bos_token_id=1,
        decoder_start_token_id=1,
        eos_token_id=2,
        begin_suppress_tokens=None,
        init_std=0.5,
        **{f"{part}_{name}": sizes[name] for part in ("encoder", "decoder") for name in sizes},
    )
    torch.manual_seed(0)
    return transformers.WhisperForConditionalGeneration(config)


def as_features(batch):
    return batch | {"input_features": batch["audio"][:, None, :20].expand(-1, 80, -1)}


def make_trainer(model, folder, kind=None, given=None, **arguments):
    """`given` is for the trainer, and `arguments` for its TrainingArguments."""
    usual = {"use_cpu": True, "disable_tqdm": True, "save_strategy": "no", "report_to": "none"}
    args = transformers.Seq2SeqTrainingArguments(str(folder), **usual | arguments)
    return (kind or libcollate.huggingface.Trainer)(model, args, **given or {})


def records_trained(model):
    return sorted(from_all_ranks([number for batch in model.seen for number in batch]))
