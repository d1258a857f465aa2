"""A class for each type of the option `transforms`.

    from libcollate import Loader, transforms as T

    Loader("train", transforms=[T.Crop(seconds=2), T.Mix(dataset="noise", snr=(0, 15), p=0.5)])

They only describe the work, which the library does. A dict with "type" means the same.
"""

# Made by tools/from-tables from the files of lib/transforms.

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from ._paths import Path

if TYPE_CHECKING:
    from ._dataset import Dataset

__all__ = [
    "Channel",
    "Crop",
    "Features",
    "FftMag",
    "Level",
    "Mask",
    "Mix",
    "MultiHot",
    "Normalize",
    "OneOf",
    "Resample",
    "Reverb",
    "Speed",
    "Stack",
    "Substitute",
    "Transform",
    "Warp",
]


@dataclass(frozen=True, kw_only=True)
class Transform:
    """The keys that every transform has.

    Args:
        field: The field that it works on. Default: the audio, or feats for those that edit
            frames.
        output: The field that it gives, so that its own stays as it is. Default: in place.
        p: The chance that it applies to a record. Default: 1.
        name: Delivers its draws, as NAME.applied and so on.
    """

    type: ClassVar[str]
    field: str | None = None
    output: str | None = None
    p: float = 1
    name: str | None = None


@dataclass(frozen=True, kw_only=True)
class Channel(Transform):
    """Makes one channel of several. Without field or output, it takes every audio field that has
    as many. Draws: index.

    Args:
        index: The channel, from 0; their average; or any one. Default: mean.
    """

    type: ClassVar[str] = "channel"
    index: int | Literal["mean", "random"] | None = None


@dataclass(frozen=True, kw_only=True)
class Resample(Transform):
    """Brings audio to one rate, as torchaudio's resample does. With it, datasets and records may
    differ in rate. Without field or output, it takes every audio field.

    Args:
        rate: Required: the new rate, in Hz.
    """

    type: ClassVar[str] = "resample"
    rate: int


@dataclass(frozen=True, kw_only=True)
class Speed(Transform):
    """Plays the audio at one of several speeds, which changes its pitch too. Other audio fields
    on its clock follow. Draws: index, factor.

    Args:
        factors: Required: up to 16 factors from 0.5 to 2, with at most three decimals.
    """

    type: ClassVar[str] = "speed"
    factors: Sequence[float]


@dataclass(frozen=True, kw_only=True)
class Crop(Transform):
    """Cuts a window out of every loaded field that is on its field's clock, starting at a whole
    row of the coarsest. Draws: start, in rows of its field.

    Args:
        seconds: The window's length.
        length: The same, in rows of its field.
        shortest: Cut every record to the shortest of its batch, or to seconds or length if that
            is less. Default: false.
        short: What becomes of a record that is shorter than the window. Default: keep.
        start: Where the window lies. Default: random.
    """

    type: ClassVar[str] = "crop"
    seconds: float | None = None
    length: int | None = None
    shortest: bool = False
    short: Literal["keep", "zeros", "repeat"] = "keep"
    start: Literal["random", "center", "first"] = "random"


@dataclass(frozen=True, kw_only=True)
class Level(Transform):
    """Scales the audio to a level, or by a gain. Silence stays silence. Draws: db.

    Args:
        measure: What is brought to db, over all channels. With none, db is a gain.
        db: In decibels, where a level of 0 is full scale. Default: 0.
        standardize: In place of those: mean 0 and variance 1, as wav2vec2 has it. Default:
            false.
    """

    type: ClassVar[str] = "level"
    measure: Literal["peak", "rms", "mean_abs", "none"] | None = None
    db: float | Sequence[float] | None = None
    standardize: bool = False


@dataclass(frozen=True, kw_only=True)
class Mix(Transform):
    """Adds another record, from a random offset if it is longer. Draws: record, start, and snr
    or weight.

    Args:
        dataset: Where the partner comes from. Default: the other records of this dataset, as
            they are stored.
        snr: The clip's mean power over that of the partner's part that is used, in decibels.
        beta: In place of snr, mixup: the clip has a weight from Beta(beta, beta), and the
            partner the rest.
        fill: What follows a partner that is too short. next takes the records after it, up to 16
            in all, each at the same snr. Default: repeat.
        different: A number or text, such as speaker, in which the partner must differ.
        partner_output: A field for what was added, at its gain and in its place.
        labels: With beta: the fields to blend by the same weights, as float32. Class ids become
            a value for each class.
        classes: Says that labels without class names hold ids, and how many classes there are.
        sample_rate: The rate of that dataset's audio, if it does not state it.
    """

    type: ClassVar[str] = "mix"
    dataset: Path | Sequence[Path] | Dataset | None = None
    snr: float | Sequence[float] | None = None
    beta: float | None = None
    fill: Literal["repeat", "next", "zeros"] = "repeat"
    different: str | None = None
    partner_output: str | None = None
    labels: str | Sequence[str] | None = None
    classes: int | None = None
    sample_rate: int | None = None


@dataclass(frozen=True, kw_only=True)
class Reverb(Transform):
    """Convolves the audio with an impulse response, and keeps each channel's length and power.
    Draws: record.

    Args:
        dataset: Required: the impulse responses.
        shift: With peak, the response's largest value lies at delay 0, so the clip stays in
            step. Default: peak.
        sample_rate: The rate of that dataset's audio, if it does not state it.
    """

    type: ClassVar[str] = "reverb"
    dataset: Path | Sequence[Path] | Dataset
    shift: Literal["peak", "none"] = "peak"
    sample_rate: int | None = None


@dataclass(frozen=True, kw_only=True)
class Features(Transform):
    """A spectrogram, [frames, bins]. Its default output is feats; a list can have several, each
    with its own output.

    Args:
        kind: Required: which one. Each has the defaults of the tool that it follows.
        n_fft: As the option.
        win_length: As the option.
        hop_length: As the option.
        n_mels: As the option.
        f_min: As the option.
        f_max: As the option.
        edges: As the option.
        preemphasis: As the option.
        dither: As the option.
        input_scale: As the option.
        log: As the option.
        normalize: As the option.
        normalize_stats: As the option.
        window: It is symmetric for kaldi_fbank and nemo, and else periodic.
        mel_scale: The filters. Slaney's have an area of 1, and the others a height of 1.
        power: 1 for the magnitude, 2 for the power, before any filters.
        floor: The least value whose logarithm is taken.
    """

    type: ClassVar[str] = "features"
    kind: Literal["stft", "mel", "kaldi_fbank", "whisper", "nemo", "hifigan", "vocos"]
    n_fft: int | None = None
    win_length: int | None = None
    hop_length: int | None = None
    n_mels: int | None = None
    f_min: float | None = None
    f_max: float | None = None
    edges: Literal["snip", "reflect", "zeros", "symmetric"] | None = None
    preemphasis: float | None = None
    dither: float | None = None
    input_scale: float | None = None
    log: bool | None = None
    normalize: Literal["none", "utterance", "global"] | None = None
    normalize_stats: Path | None = None
    window: Literal["hann", "hamming", "povey", "blackman", "rectangular"] | None = None
    mel_scale: Literal["htk", "kaldi", "slaney"] | None = None
    power: int | None = None
    floor: float | None = None


@dataclass(frozen=True, kw_only=True)
class FftMag(Transform):
    """The magnitude of the FFT of the whole clip: N/2 + 1 values for N samples. Its default
    output is fft_mag.
    """

    type: ClassVar[str] = "fft_mag"


@dataclass(frozen=True, kw_only=True)
class Normalize(Transform):
    """Takes a mean from each bin, and divides it by a deviation.

    Args:
        by: Each bin's mean and deviation over the record; only that mean; those in stats; one
            mean and std for all; or each frame's own. Default: utterance.
        stats: For global: the JSON file that `collate-inspect stats` prints.
        mean: For fixed. Default: 0.
        std: For fixed. Default: 1.
    """

    type: ClassVar[str] = "normalize"
    by: Literal["utterance", "mean", "global", "fixed", "frame"] = "utterance"
    stats: Path | None = None
    mean: float | None = None
    std: float | None = None


@dataclass(frozen=True, kw_only=True)
class Mask(Transform):
    """SpecAugment's masks: each has any width up to the widest, and lies anywhere that it fits.
    Draws, for each: start, width.

    Args:
        axis: Whether it masks frames or bins. Default: time.
        count: How many runs. Default: 1.
        width: The widest run or, below 1, that as a share of the record's frames or bins.
            Default: 0.05 for time, 27 for freq.
        value: What the runs hold. mean is over the record's own frames. Default: 0.
    """

    type: ClassVar[str] = "mask"
    axis: Literal["time", "freq"] = "time"
    count: int = 1
    width: float | None = None
    value: float | Literal["mean"] | None = None


@dataclass(frozen=True, kw_only=True)
class Warp(Transform):
    """Moves one frame along time, and stretches both sides linearly to fit. Draws: from, to.

    Args:
        width: The furthest that the frame moves. Default: 80.
    """

    type: ClassVar[str] = "warp"
    width: int = 80


@dataclass(frozen=True, kw_only=True)
class Substitute(Transform):
    """Replaces runs of frames by earlier ones, as WeNet's spec_sub does. Draws, for each run:
    start, width, distance.

    Args:
        count: How many runs. Default: 3.
        width: The longest run, in frames. Default: 30.
    """

    type: ClassVar[str] = "substitute"
    count: int = 3
    width: int = 30


@dataclass(frozen=True, kw_only=True)
class Stack(Transform):
    """Puts frames side by side. T frames give T/stride rows, rounded up. Row j starts at frame j
    * stride - (frames - 1)/2, and the first and last frame stand for those beyond them.

    Args:
        frames: Required: how many make a row.
        stride: Frames from one row to the next. Default: frames.
    """

    type: ClassVar[str] = "stack"
    frames: int
    stride: int | None = None


@dataclass(frozen=True, kw_only=True)
class OneOf(Transform):
    """Applies one of its choices. Its output, or else its field, is their default field. Draws:
    index.

    Args:
        choices: Required: the transforms. A choice can also be a list of them, which run in
            order.
        weights: A number for each choice, which sets its chance. Default: all alike.
    """

    type: ClassVar[str] = "one_of"
    choices: Sequence[Transform | Mapping[str, Any] | Sequence[Transform | Mapping[str, Any]]]
    weights: Sequence[float] | None = None


@dataclass(frozen=True, kw_only=True)
class MultiHot(Transform):
    """Turns a class id, or a list of them, into a float32 for each class: 1 for the record's,
    and 0 for the others. It needs the key field.

    Args:
        classes: How many classes there are. Default: as many as the field has names.
    """

    type: ClassVar[str] = "multi_hot"
    classes: int | None = None
