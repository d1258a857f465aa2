"""The options of each reader, for editors and type checkers."""

# Made by tools/from-tables from lib/base/option_table.h.

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import numpy as np

from ._paths import Path
from .transforms import Transform

if TYPE_CHECKING:
    import torch
    from typing_extensions import Unpack as Unpack

    Bool: TypeAlias = bool | np.bool_ | Literal[0, 1]
    Integer: TypeAlias = int | np.integer[Any]
    Number: TypeAlias = float | np.floating[Any] | Integer
    Text: TypeAlias = Path
    DType: TypeAlias = np.dtype[Any] | type[np.generic] | torch.dtype
    # "FIELD:VALUE", or several. Iterable[str] would let any dict pass.
    Pairs: TypeAlias = Sequence[str] | Set[str]
else:

    class Unpack:
        """Python 3.10 has none, and typing.get_type_hints() needs one."""

        def __class_getitem__(cls, options: type) -> Any:
            return Any


class LoaderOptions(TypedDict, total=False):
    shuffle: Bool | None
    """Shuffle each epoch; without buckets, as PyTorch's DistributedSampler does. Default: true."""
    seed: Integer | None
    """Seed of the shuffle and of every other draw. Give every rank the same one. Default: 0."""
    epoch: Integer | None
    """The epoch to start with. Default: 0."""
    rank: Integer | None
    """This process's rank; needs world_size. Default: from the launcher."""
    world_size: Integer | None
    """The number of ranks; needs rank unless it is 1. Default: from the launcher."""
    local_rank: Integer | None
    """The rank within this machine, which picks the GPU. Default: from the launcher."""
    tail: Literal["repeat", "drop", "uneven"] | None
    """When the ranks do not divide the records: repeat some with record_valid false, drop the
    rest, or give some ranks one fewer (for inference only). Default: repeat."""
    largest_first: Bool | None
    """Begin each epoch with one batch of each bucket, padded to the largest shape that the
    bucket can have, so that too little memory shows at once. Default: false."""
    resume: Text | Mapping[str, Any] | None
    """A saved state to start from, in place of epoch: its JSON, or a file that holds it."""
    subset: Text | Path | Iterable[str] | Iterable[Integer] | Iterable[Bool] | None
    """A file with the key of a record to use on each line. Python also takes keys, positions or
    a mask. Default: all."""
    split: Number | Iterable[Number] | str | None
    """A range such as 0,0.95 or 0.95,1. Only records whose key hashes into it are used, so each
    stays on its side as the dataset grows."""
    split_by: Text | None
    """The field that split hashes in place of the key, such as speaker."""
    balance: Text | None
    """A field of classes, one or several to a record, that are to come equally often."""
    sample_weights: Text | None
    """A field with a number that sets how often its record comes; 0 leaves it out."""
    weights: Number | Iterable[Number] | str | None
    """A number for each of several datasets, which sets its share of an epoch's records.
    Default: every record once."""
    weights_by: Literal["records", "seconds"] | None
    """What the datasets' shares and sizes count. Default: records."""
    weight_exponent: Number | None
    """Give each dataset a share of its size to this power, times its weight: 1 is natural, 0 is
    equal, and 0.5 is usual."""
    batch_size: Integer | None
    """Records in each rank's batch; with a budget, the most. Default: 1, or any with a budget."""
    global_batch_size: Integer | None
    """Records in a step over all ranks; a multiple of the world size."""
    drop_last: Bool | None
    """Drop the last batch of an epoch, or of each bucket, if it is short. A budget leaves none
    short. Default: false."""
    batch_seconds: Number | None
    """A budget: the most seconds of audio in a rank's batch, padding included."""
    batch_length: Integer | None
    """A budget: the most rows of the length field in a rank's batch, padding included."""
    batch_label_length: Integer | None
    """With a budget, also the most rows of the label field in a rank's batch, padding included."""
    budget: Literal["padded", "total"] | None
    """With total, the budgets limit the sum of a batch's lengths, as packed fields need.
    Default: padded."""
    quadratic_seconds: Number | None
    """With this as q, batch_seconds counts a clip of d seconds as d + d * d / q."""
    buckets: Integer | None
    """Batch records of similar length together, in at most this many groups; more than 256 count
    as 256. Default: with a budget 30, or fewer for a small dataset; else, or for the total of a
    packed field, 1."""
    label_buckets: Integer | None
    """Divide each bucket into this many by the length of the label field. There can be 256 in
    all."""
    min_seconds: Number | None
    """Leave out records whose audio is shorter."""
    max_seconds: Number | None
    """Leave out records whose audio is longer."""
    min_length: Integer | None
    """Leave out records with fewer rows in the length field."""
    max_length: Integer | None
    """Leave out records with more rows in the length field."""
    fields: str | Iterable[str] | None
    """The fields to deliver or store; a name also selects those nested under it. Default: all."""
    sort: Literal["none", "descending"] | None
    """Order the rows of each batch by length; equal lengths keep their order. Default: none."""
    length_field: Text | None
    """The field that sorting, buckets and batch_length go by. Default: the audio field, else the
    largest."""
    label_field: Text | None
    """The field that batch_label_length and label_buckets go by. Default: label."""
    audio_field: Text | None
    """The field that holds samples. Default: one called audio, audio.array or array."""
    audio_fields: str | Iterable[str] | None
    """Further fields that hold samples, such as the clean audio beside the noisy."""
    field_rate: Mapping[str, Number] | Pairs | None
    """Rows a second of a field that runs along time, so that a crop cuts it in step with the
    audio; 0 says that it does not."""
    hdf5_group: Text | None
    """The group of an HDF5 file that holds the records, such as train. Default: the whole file."""
    sample_rate: Integer | None
    """The audio's rate in Hz, for data that does not state it. The converter resamples to it."""
    dtype: (
        Mapping[
            str,
            Literal[
                "bool",
                "int8",
                "int16",
                "int32",
                "int64",
                "uint8",
                "uint16",
                "uint32",
                "uint64",
                "float16",
                "bfloat16",
                "float32",
                "float64",
            ]
            | DType,
        ]
        | Pairs
        | None
    )
    """The type to deliver or store. Default: its own, but audio is delivered as float32."""
    pad_value: Mapping[str, Number] | Pairs | None
    """What the padding holds. Default: 0."""
    pad_to_multiple: Mapping[str, Integer] | Pairs | None
    """Round the padded length up to a multiple of this."""
    layout: Mapping[str, Literal["padded", "time_major", "packed"]] | Pairs | None
    """[B, T, ...], [T, B, ...], or [sum of T, ...] with NAME_offsets. Default: padded."""
    mask: str | Iterable[str] | None
    """Fields that also get NAME_mask, which is true where there is data."""
    positions: str | Iterable[str] | None
    """Packed fields that also get NAME_positions, which count from 0 in each record, and
    NAME_max_length, as variable-length attention needs them."""
    rename: Mapping[str, Text] | Pairs | None
    """The name that a tensor gets in the batch. NAME_lengths and the like follow their field,
    unless they are given one too. Other options keep the old names."""
    static_shapes: Bool | None
    """Pad every batch, in rows and in length, to the one shape of its bucket. Default: false."""
    global_counts: Bool | None
    """Add global_records, and NAME_global_length for each array: totals over the valid rows of
    all ranks at this step. Default: false."""
    fft_mag: Bool | None
    """Add fft_mag: the magnitude of the FFT of the whole clip, N/2 + 1 values for N samples.
    Default: false."""
    features: Literal["stft", "mel", "kaldi_fbank", "whisper", "nemo", "hifigan", "vocos"] | None
    """Add feats, [frames, bins], computed from the audio. Each kind has the defaults of the tool
    that it follows."""
    n_fft: Integer | None
    """The size of a frame's FFT."""
    win_length: Integer | None
    """Samples in the window; at most n_fft."""
    hop_length: Integer | None
    """Samples from one frame to the next."""
    n_mels: Integer | None
    """The number of mel filters; vocos has 100 unless it is given. Default: 80."""
    f_min: Number | None
    """Where the lowest filter begins, in Hz. Default: 20 for kaldi_fbank, else 0."""
    f_max: Number | None
    """Where the highest filter ends, in Hz; 0 or less counts from the Nyquist frequency.
    Default: 8000 or that frequency for hifigan, else 0."""
    edges: Literal["snip", "reflect", "zeros", "symmetric"] | None
    """Only whole windows; centred frames that reflect the clip, or see zeros, beyond its ends;
    or Kaldi's snip_edges=false."""
    preemphasis: Number | None
    """The coefficient. Default: 0.97 for kaldi_fbank and nemo, else 0."""
    dither: Number | None
    """The standard deviation of noise added to the samples, after input_scale. Default: 0."""
    input_scale: Number | None
    """What full scale is to the features. Default: 32768 for kaldi_fbank, else 1."""
    log: Bool | None
    """Take the logarithm. Default: false for stft and mel, else true."""
    normalize: Literal["none", "utterance", "global"] | None
    """Give each bin of feats, computed or stored, mean 0 and deviation 1 over the record, or by
    normalize_stats. Default: utterance for nemo, else none."""
    normalize_stats: Text | None
    """For normalize=global: the JSON file that `collate-inspect stats` prints."""
    transforms: Iterable[Transform | Mapping[str, Any]] | str | None
    """A list of transforms, such as noise, reverberation and crops, that runs in order. The
    other options for features and augmentation run after it."""
    crop_seconds: Number | None
    """Take a random window of this length from the audio, or else from stored features; the
    centre when not shuffling. Shorter records stay whole."""
    frame_rate: Number | None
    """Frames a second of stored features, for crop_seconds. Default: 100."""
    speed: Number | Iterable[Number] | str | None
    """Factors from 0.5 to 2, such as 0.9,1.0,1.1. Each record is played at one of them, which
    changes its pitch too."""
    time_masks: Integer | None
    """How many runs of frames of feats to mask. Default: 0."""
    time_mask_width: Number | None
    """The widest time mask: in frames, or below 1 as a share of the record's own. Default: 0.05."""
    freq_masks: Integer | None
    """How many runs of bins of feats to mask. Default: 0."""
    freq_mask_width: Integer | None
    """The widest frequency mask, in bins. Default: 27."""
    masked_value: Number | None
    """What time and frequency masks hold. Default: 0."""
    time_warp: Integer | None
    """Move one frame of feats by up to this many, and stretch both sides to fit. Default: 0."""
    device: Text | torch.device | None
    """auto, cpu, cuda (the rank's GPU) or cuda:N. auto takes the rank's GPU, or the CPU if there
    is none. Default: auto for a loader, cpu for a collator."""
    workers: Integer | None
    """Threads that read. Default: this rank's share of the cores, at most 16."""
    prefetch: Integer | None
    """Batches to prepare ahead. Default: 3."""
    pool_bytes: Number | str | None
    """How much more memory batches may take when the caller keeps them. A collator counts all of
    its batches. Default: 8G."""
    resident_bytes: Number | str | None
    """Keep this much of the stored records, or `all`, in the GPU's memory; on the CPU, in RAM.
    Default: 0."""
    gpu_decode: Bool | None
    """On a GPU, copy 16-bit audio of codec=flac as it is stored, keep it so if it is resident,
    and decode it there. This has run only on an emulator. Default: false."""
    io: Literal["pread", "mmap"] | None
    """How to read. mmap is faster from the page cache, but a shard that shrinks or fails while
    it is mapped kills the process with SIGBUS. Default: pread."""
    verify: Bool | None
    """Check each record's checksums as it is read. Default: true."""
    on_bad_record: Literal["error", "skip"] | None
    """skip fills a damaged record's row with a copy of a good one, with record_valid false, and
    logs its key. In an HDF5 file that is read in place, it also leaves out records that lack a
    field or have it in another shape. Default: error."""
    max_bad_share: Number | None
    """on_bad_record=skip gives up once it has skipped more than this share of a rank's epoch,
    and more than 8 records. Default: 0.01."""
    cache_dir: Text | None
    """The folder for indexes and remote records. Default: libcollate in the XDG cache folder."""
    cache_bytes: Number | str | None
    """Keep up to this much of remote records in cache_dir, for all ranks of a node. Default: 0."""
    remote_bytes: Number | str | None
    """The most bytes of remote records that are fetched ahead of their use. Default: 256M."""
    retry_seconds: Number | None
    """How long a remote read is tried again after a time-out, a reset, 429 or 5xx. Default: 300."""
    multi_label: str | Iterable[str] | None
    """Fields that hold several class names or ids in each record, as a list or as text such as
    dog,cat. They are stored as a sequence of ids, with the names."""
    replace_path: Text | Iterable[Text] | Mapping[Any, Path] | None
    """OLD=NEW, to mend listed paths that start with OLD."""
    root: Text | None
    """The folder under which a list's bare file names and ids are looked for. Default: the
    list's folder and its parent. For a folder of clips, where else its transcripts are."""
    columns: str | Iterable[str] | None
    """Names for the columns of a table that has no header, or in place of its header."""
    time_unit: Literal["seconds", "milliseconds", "samples", "none"] | None
    """What a list's start, end, stop, offset and duration count, where it does not show that.
    With none, they cut nothing."""
    encoding: Text | None
    """The encoding of text files that have no byte order mark, such as GBK or Windows-1252.
    Default: UTF-8."""
    decimal_mark: Literal["point", "comma"] | None
    """What marks decimals, in a column such as 1.200 or 1,200 that can be read both ways."""
    config: Text | None
    """A JSON file with an object of options. Options set directly win over it."""


class CollatorOptions(TypedDict, total=False):
    seed: Integer | None
    """Seed of the shuffle and of every other draw. Give every rank the same one. Default: 0."""
    rank: Integer | None
    """This process's rank; needs world_size. Default: from the launcher."""
    world_size: Integer | None
    """The number of ranks; needs rank unless it is 1. Default: from the launcher."""
    local_rank: Integer | None
    """The rank within this machine, which picks the GPU. Default: from the launcher."""
    fields: str | Iterable[str] | None
    """The fields to deliver or store; a name also selects those nested under it. Default: all."""
    sort: Literal["none", "descending"] | None
    """Order the rows of each batch by length; equal lengths keep their order. Default: none."""
    length_field: Text | None
    """The field that sorting, buckets and batch_length go by. Default: the audio field, else the
    largest."""
    audio_field: Text | None
    """The field that holds samples. Default: one called audio, audio.array or array."""
    audio_fields: str | Iterable[str] | None
    """Further fields that hold samples, such as the clean audio beside the noisy."""
    field_rate: Mapping[str, Number] | Pairs | None
    """Rows a second of a field that runs along time, so that a crop cuts it in step with the
    audio; 0 says that it does not."""
    sample_rate: Integer | None
    """The audio's rate in Hz, for data that does not state it. The converter resamples to it."""
    dtype: (
        Mapping[
            str,
            Literal[
                "bool",
                "int8",
                "int16",
                "int32",
                "int64",
                "uint8",
                "uint16",
                "uint32",
                "uint64",
                "float16",
                "bfloat16",
                "float32",
                "float64",
            ]
            | DType,
        ]
        | Pairs
        | None
    )
    """The type to deliver or store. Default: its own, but audio is delivered as float32."""
    pad_value: Mapping[str, Number] | Pairs | None
    """What the padding holds. Default: 0."""
    pad_to_multiple: Mapping[str, Integer] | Pairs | None
    """Round the padded length up to a multiple of this."""
    layout: Mapping[str, Literal["padded", "time_major", "packed"]] | Pairs | None
    """[B, T, ...], [T, B, ...], or [sum of T, ...] with NAME_offsets. Default: padded."""
    mask: str | Iterable[str] | None
    """Fields that also get NAME_mask, which is true where there is data."""
    positions: str | Iterable[str] | None
    """Packed fields that also get NAME_positions, which count from 0 in each record, and
    NAME_max_length, as variable-length attention needs them."""
    rename: Mapping[str, Text] | Pairs | None
    """The name that a tensor gets in the batch. NAME_lengths and the like follow their field,
    unless they are given one too. Other options keep the old names."""
    fft_mag: Bool | None
    """Add fft_mag: the magnitude of the FFT of the whole clip, N/2 + 1 values for N samples.
    Default: false."""
    features: Literal["stft", "mel", "kaldi_fbank", "whisper", "nemo", "hifigan", "vocos"] | None
    """Add feats, [frames, bins], computed from the audio. Each kind has the defaults of the tool
    that it follows."""
    n_fft: Integer | None
    """The size of a frame's FFT."""
    win_length: Integer | None
    """Samples in the window; at most n_fft."""
    hop_length: Integer | None
    """Samples from one frame to the next."""
    n_mels: Integer | None
    """The number of mel filters; vocos has 100 unless it is given. Default: 80."""
    f_min: Number | None
    """Where the lowest filter begins, in Hz. Default: 20 for kaldi_fbank, else 0."""
    f_max: Number | None
    """Where the highest filter ends, in Hz; 0 or less counts from the Nyquist frequency.
    Default: 8000 or that frequency for hifigan, else 0."""
    edges: Literal["snip", "reflect", "zeros", "symmetric"] | None
    """Only whole windows; centred frames that reflect the clip, or see zeros, beyond its ends;
    or Kaldi's snip_edges=false."""
    preemphasis: Number | None
    """The coefficient. Default: 0.97 for kaldi_fbank and nemo, else 0."""
    dither: Number | None
    """The standard deviation of noise added to the samples, after input_scale. Default: 0."""
    input_scale: Number | None
    """What full scale is to the features. Default: 32768 for kaldi_fbank, else 1."""
    log: Bool | None
    """Take the logarithm. Default: false for stft and mel, else true."""
    normalize: Literal["none", "utterance", "global"] | None
    """Give each bin of feats, computed or stored, mean 0 and deviation 1 over the record, or by
    normalize_stats. Default: utterance for nemo, else none."""
    normalize_stats: Text | None
    """For normalize=global: the JSON file that `collate-inspect stats` prints."""
    transforms: Iterable[Transform | Mapping[str, Any]] | str | None
    """A list of transforms, such as noise, reverberation and crops, that runs in order. The
    other options for features and augmentation run after it."""
    device: Text | torch.device | None
    """auto, cpu, cuda (the rank's GPU) or cuda:N. auto takes the rank's GPU, or the CPU if there
    is none. Default: auto for a loader, cpu for a collator."""
    pool_bytes: Number | str | None
    """How much more memory batches may take when the caller keeps them. A collator counts all of
    its batches. Default: 8G."""
    config: Text | None
    """A JSON file with an object of options. Options set directly win over it."""


class DatasetOptions(TypedDict, total=False):
    fields: str | Iterable[str] | None
    """The fields to deliver or store; a name also selects those nested under it. Default: all."""
    audio_field: Text | None
    """The field that holds samples. Default: one called audio, audio.array or array."""
    audio_fields: str | Iterable[str] | None
    """Further fields that hold samples, such as the clean audio beside the noisy."""
    field_rate: Mapping[str, Number] | Pairs | None
    """Rows a second of a field that runs along time, so that a crop cuts it in step with the
    audio; 0 says that it does not."""
    hdf5_group: Text | None
    """The group of an HDF5 file that holds the records, such as train. Default: the whole file."""
    sample_rate: Integer | None
    """The audio's rate in Hz, for data that does not state it. The converter resamples to it."""
    dtype: (
        Mapping[
            str,
            Literal[
                "bool",
                "int8",
                "int16",
                "int32",
                "int64",
                "uint8",
                "uint16",
                "uint32",
                "uint64",
                "float16",
                "bfloat16",
                "float32",
                "float64",
            ]
            | DType,
        ]
        | Pairs
        | None
    )
    """The type to deliver or store. Default: its own, but audio is delivered as float32."""
    io: Literal["pread", "mmap"] | None
    """How to read. mmap is faster from the page cache, but a shard that shrinks or fails while
    it is mapped kills the process with SIGBUS. Default: pread."""
    verify: Bool | None
    """Check each record's checksums as it is read. Default: true."""
    on_bad_record: Literal["error", "skip"] | None
    """skip fills a damaged record's row with a copy of a good one, with record_valid false, and
    logs its key. In an HDF5 file that is read in place, it also leaves out records that lack a
    field or have it in another shape. Default: error."""
    cache_dir: Text | None
    """The folder for indexes and remote records. Default: libcollate in the XDG cache folder."""
    cache_bytes: Number | str | None
    """Keep up to this much of remote records in cache_dir, for all ranks of a node. Default: 0."""
    retry_seconds: Number | None
    """How long a remote read is tried again after a time-out, a reset, 429 or 5xx. Default: 300."""
    multi_label: str | Iterable[str] | None
    """Fields that hold several class names or ids in each record, as a list or as text such as
    dog,cat. They are stored as a sequence of ids, with the names."""
    replace_path: Text | Iterable[Text] | Mapping[Any, Path] | None
    """OLD=NEW, to mend listed paths that start with OLD."""
    root: Text | None
    """The folder under which a list's bare file names and ids are looked for. Default: the
    list's folder and its parent. For a folder of clips, where else its transcripts are."""
    columns: str | Iterable[str] | None
    """Names for the columns of a table that has no header, or in place of its header."""
    time_unit: Literal["seconds", "milliseconds", "samples", "none"] | None
    """What a list's start, end, stop, offset and duration count, where it does not show that.
    With none, they cut nothing."""
    encoding: Text | None
    """The encoding of text files that have no byte order mark, such as GBK or Windows-1252.
    Default: UTF-8."""
    decimal_mark: Literal["point", "comma"] | None
    """What marks decimals, in a column such as 1.200 or 1,200 that can be read both ways."""
    config: Text | None
    """A JSON file with an object of options. Options set directly win over it."""


class WriterOptions(TypedDict, total=False):
    seed: Integer | None
    """Seed of the shuffle and of every other draw. Give every rank the same one. Default: 0."""
    fields: str | Iterable[str] | None
    """The fields to deliver or store; a name also selects those nested under it. Default: all."""
    audio_field: Text | None
    """The field that holds samples. Default: one called audio, audio.array or array."""
    audio_fields: str | Iterable[str] | None
    """Further fields that hold samples, such as the clean audio beside the noisy."""
    field_rate: Mapping[str, Number] | Pairs | None
    """Rows a second of a field that runs along time, so that a crop cuts it in step with the
    audio; 0 says that it does not."""
    sample_rate: Integer | None
    """The audio's rate in Hz, for data that does not state it. The converter resamples to it."""
    dtype: (
        Mapping[
            str,
            Literal[
                "bool",
                "int8",
                "int16",
                "int32",
                "int64",
                "uint8",
                "uint16",
                "uint32",
                "uint64",
                "float16",
                "bfloat16",
                "float32",
                "float64",
            ]
            | DType,
        ]
        | Pairs
        | None
    )
    """The type to deliver or store. Default: its own, but audio is delivered as float32."""
    fft_mag: Bool | None
    """Add fft_mag: the magnitude of the FFT of the whole clip, N/2 + 1 values for N samples.
    Default: false."""
    features: Literal["stft", "mel", "kaldi_fbank", "whisper", "nemo", "hifigan", "vocos"] | None
    """Add feats, [frames, bins], computed from the audio. Each kind has the defaults of the tool
    that it follows."""
    n_fft: Integer | None
    """The size of a frame's FFT."""
    win_length: Integer | None
    """Samples in the window; at most n_fft."""
    hop_length: Integer | None
    """Samples from one frame to the next."""
    n_mels: Integer | None
    """The number of mel filters; vocos has 100 unless it is given. Default: 80."""
    f_min: Number | None
    """Where the lowest filter begins, in Hz. Default: 20 for kaldi_fbank, else 0."""
    f_max: Number | None
    """Where the highest filter ends, in Hz; 0 or less counts from the Nyquist frequency.
    Default: 8000 or that frequency for hifigan, else 0."""
    edges: Literal["snip", "reflect", "zeros", "symmetric"] | None
    """Only whole windows; centred frames that reflect the clip, or see zeros, beyond its ends;
    or Kaldi's snip_edges=false."""
    preemphasis: Number | None
    """The coefficient. Default: 0.97 for kaldi_fbank and nemo, else 0."""
    dither: Number | None
    """The standard deviation of noise added to the samples, after input_scale. Default: 0."""
    input_scale: Number | None
    """What full scale is to the features. Default: 32768 for kaldi_fbank, else 1."""
    log: Bool | None
    """Take the logarithm. Default: false for stft and mel, else true."""
    normalize: Literal["none", "utterance", "global"] | None
    """Give each bin of feats, computed or stored, mean 0 and deviation 1 over the record, or by
    normalize_stats. Default: utterance for nemo, else none."""
    normalize_stats: Text | None
    """For normalize=global: the JSON file that `collate-inspect stats` prints."""
    codec: Literal["raw", "flac", "keep", "link"] | None
    """How audio is stored: as samples; as FLAC; as the FLAC, MP3, Opus or Vorbis file that it
    came in; or not at all, with an index that points to its files. Default: raw, or with append
    the dataset's."""
    append: Bool | None
    """Add the records to the dataset in the folder, or start one if there is none. Default:
    false."""
    multi_label: str | Iterable[str] | None
    """Fields that hold several class names or ids in each record, as a list or as text such as
    dog,cat. They are stored as a sequence of ids, with the names."""
    overwrite: Bool | None
    """Write into a folder that is not empty. Its dataset is replaced once the new one is
    complete, and its other files stay. Default: false."""
    shard_bytes: Number | str | None
    """The size of a shard, which is held in memory while it fills. Default: 256M."""
    config: Text | None
    """A JSON file with an object of options. Options set directly win over it."""


class GroupOptions(TypedDict, total=False):
    seed: Integer | None
    """Seed of the shuffle and of every other draw. Give every rank the same one. Default: 0."""
    rank: Integer | None
    """This process's rank; needs world_size. Default: from the launcher."""
    world_size: Integer | None
    """The number of ranks; needs rank unless it is 1. Default: from the launcher."""
    local_rank: Integer | None
    """The rank within this machine, which picks the GPU. Default: from the launcher."""
    master_addr: Text | None
    """Where the other ranks reach rank 0. Default: MASTER_ADDR, else this machine if all ranks
    are on it, else the Slurm step's first node."""
    master_port: Integer | None
    """The port that rank 0 listens on. Default: one from 20000 to 28999 that follows from the
    job's id, and is never torchrun's."""
    timeout: Number | None
    """Seconds that start-up, a collective or shutdown may wait for the other ranks. Default:
    600."""
    engine: Literal["auto", "nccl", "mpi", "none"] | None
    """What runs the collectives. auto takes NCCL on a GPU, else MPI under an MPI launcher, else
    none. Default: auto."""
    device: Text | torch.device | None
    """auto, cpu, cuda (the rank's GPU) or cuda:N. auto takes the rank's GPU, or the CPU if there
    is none. Default: auto for a loader, cpu for a collator."""
    config: Text | None
    """A JSON file with an object of options. Options set directly win over it."""


class ConverterOptions(TypedDict, total=False):
    seed: Integer | None
    """Seed of the shuffle and of every other draw. Give every rank the same one. Default: 0."""
    rank: Integer | None
    """This process's rank; needs world_size. Default: from the launcher."""
    world_size: Integer | None
    """The number of ranks; needs rank unless it is 1. Default: from the launcher."""
    fields: str | Iterable[str] | None
    """The fields to deliver or store; a name also selects those nested under it. Default: all."""
    audio_field: Text | None
    """The field that holds samples. Default: one called audio, audio.array or array."""
    audio_fields: str | Iterable[str] | None
    """Further fields that hold samples, such as the clean audio beside the noisy."""
    field_rate: Mapping[str, Number] | Pairs | None
    """Rows a second of a field that runs along time, so that a crop cuts it in step with the
    audio; 0 says that it does not."""
    hdf5_group: Text | None
    """The group of an HDF5 file that holds the records, such as train. Default: the whole file."""
    sample_rate: Integer | None
    """The audio's rate in Hz, for data that does not state it. The converter resamples to it."""
    dtype: (
        Mapping[
            str,
            Literal[
                "bool",
                "int8",
                "int16",
                "int32",
                "int64",
                "uint8",
                "uint16",
                "uint32",
                "uint64",
                "float16",
                "bfloat16",
                "float32",
                "float64",
            ]
            | DType,
        ]
        | Pairs
        | None
    )
    """The type to deliver or store. Default: its own, but audio is delivered as float32."""
    fft_mag: Bool | None
    """Add fft_mag: the magnitude of the FFT of the whole clip, N/2 + 1 values for N samples.
    Default: false."""
    features: Literal["stft", "mel", "kaldi_fbank", "whisper", "nemo", "hifigan", "vocos"] | None
    """Add feats, [frames, bins], computed from the audio. Each kind has the defaults of the tool
    that it follows."""
    n_fft: Integer | None
    """The size of a frame's FFT."""
    win_length: Integer | None
    """Samples in the window; at most n_fft."""
    hop_length: Integer | None
    """Samples from one frame to the next."""
    n_mels: Integer | None
    """The number of mel filters; vocos has 100 unless it is given. Default: 80."""
    f_min: Number | None
    """Where the lowest filter begins, in Hz. Default: 20 for kaldi_fbank, else 0."""
    f_max: Number | None
    """Where the highest filter ends, in Hz; 0 or less counts from the Nyquist frequency.
    Default: 8000 or that frequency for hifigan, else 0."""
    edges: Literal["snip", "reflect", "zeros", "symmetric"] | None
    """Only whole windows; centred frames that reflect the clip, or see zeros, beyond its ends;
    or Kaldi's snip_edges=false."""
    preemphasis: Number | None
    """The coefficient. Default: 0.97 for kaldi_fbank and nemo, else 0."""
    dither: Number | None
    """The standard deviation of noise added to the samples, after input_scale. Default: 0."""
    input_scale: Number | None
    """What full scale is to the features. Default: 32768 for kaldi_fbank, else 1."""
    log: Bool | None
    """Take the logarithm. Default: false for stft and mel, else true."""
    normalize: Literal["none", "utterance", "global"] | None
    """Give each bin of feats, computed or stored, mean 0 and deviation 1 over the record, or by
    normalize_stats. Default: utterance for nemo, else none."""
    normalize_stats: Text | None
    """For normalize=global: the JSON file that `collate-inspect stats` prints."""
    timeout: Number | None
    """Seconds that start-up, a collective or shutdown may wait for the other ranks. Default:
    600."""
    codec: Literal["raw", "flac", "keep", "link"] | None
    """How audio is stored: as samples; as FLAC; as the FLAC, MP3, Opus or Vorbis file that it
    came in; or not at all, with an index that points to its files. Default: raw, or with append
    the dataset's."""
    append: Bool | None
    """Add the records to the dataset in the folder, or start one if there is none. Default:
    false."""
    multi_label: str | Iterable[str] | None
    """Fields that hold several class names or ids in each record, as a list or as text such as
    dog,cat. They are stored as a sequence of ids, with the names."""
    overwrite: Bool | None
    """Write into a folder that is not empty. Its dataset is replaced once the new one is
    complete, and its other files stay. Default: false."""
    shard_bytes: Number | str | None
    """The size of a shard, which is held in memory while it fills. Default: 256M."""
    skip_bad: Bool | None
    """List bad records and go on without them, and do not stop at the first. Default: false."""
    channel: Text | Integer | None
    """The channel to take, from 0, or `keep` for all. Default: their average."""
    time_axis: (
        Text | Iterable[Text] | Integer | Iterable[Integer | str] | Mapping[str, Integer] | None
    )
    """N or FIELD:N, the axis of an array that is time, from 0; it is stored first. Default: the
    one that varies."""
    replace_path: Text | Iterable[Text] | Mapping[Any, Path] | None
    """OLD=NEW, to mend listed paths that start with OLD."""
    root: Text | None
    """The folder under which a list's bare file names and ids are looked for. Default: the
    list's folder and its parent. For a folder of clips, where else its transcripts are."""
    columns: str | Iterable[str] | None
    """Names for the columns of a table that has no header, or in place of its header."""
    time_unit: Literal["seconds", "milliseconds", "samples", "none"] | None
    """What a list's start, end, stop, offset and duration count, where it does not show that.
    With none, they cut nothing."""
    encoding: Text | None
    """The encoding of text files that have no byte order mark, such as GBK or Windows-1252.
    Default: UTF-8."""
    decimal_mark: Literal["point", "comma"] | None
    """What marks decimals, in a column such as 1.200 or 1,200 that can be read both ways."""
    labels: Text | None
    """A file with lines of a key and its label: integers, a class name or a transcript."""
    weights_file: Text | None
    """A file with lines of a key and a number, for the field weight."""
    classes: Text | None
    """Give class names the ids that they have in this dataset, or in this file with a name on
    each line."""
    tokens: Text | None
    """A file of characters or words. Transcripts become their ids, as label."""
    ctc_filter: Bool | None
    """Leave out and list records with too few frames for CTC. Default: false."""
    subsampling: Integer | None
    """For ctc_filter: the frames of feats, or else the samples, that give one of the model's
    output frames. Default: 1."""
    config: Text | None
    """A JSON file with an object of options. Options set directly win over it."""
