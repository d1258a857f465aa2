"""What the real tools make of a clip, given the draws that the loader delivered."""

import io

import numpy as np
import torch
import torchaudio


def noise(length, seed, gain=0.1):
    """It swells, so that a wrong offset also gives a wrong gain."""
    values = np.random.default_rng(seed).normal(0, gain, length) * np.linspace(0.5, 1.5, length)
    return values.astype("float32")


def response(length, seed):
    """A room, whose largest magnitude is negative and comes before its largest value."""
    values = np.random.default_rng(seed).normal(0, 0.05, length) * np.geomspace(1, 0.01, length)
    values[[length // 20, length // 10]] = -0.9, 0.6
    return values.astype("float32")


def as_tensor(clip):
    clip = np.asarray(clip)
    return torch.from_numpy(clip / 32768 if clip.dtype == "int16" else clip.astype("float64"))


def resample(clip, old, new):
    """In float64, since float32 shifts the filter's phases for a ratio such as 441 to 160."""
    samples = as_tensor(clip).transpose(0, -1)
    return torchaudio.functional.resample(samples, old, new).transpose(0, -1).numpy()


def speed(clip, factor):
    return resample(clip, round(1000 * float(factor)), 1000)


def add_noise(clip, added, snr):
    snr = torch.tensor(float(snr))
    return torchaudio.functional.add_noise(as_tensor(clip), as_tensor(added), snr).numpy()


def repeated(clip, start, length):
    return np.resize(clip[start:], (length, *clip.shape[1:]))


def lhotse_mix(clip, noises, first, start, snr):
    """One noise after another, each cut to what is left of the clip."""
    from lhotse.audio.mixer import AudioMixer

    mixer, place = AudioMixer(np.asarray(clip, "float32")[None], sampling_rate=16000), 0
    while place < len(clip):
        part = noises[first % len(noises)][start:][: len(clip) - place]
        mixer.add_to_mix(np.asarray(part, "float32")[None], snr=snr, offset=place / 16000)
        place, first, start = place + len(part), first + 1, 0
    return mixer.mixed_mono_audio[0]


def lhotse_reverb(clip, room):
    """Both are [samples] or [samples, channels]."""
    import soundfile
    from lhotse import Recording
    from lhotse.augmentation import ReverbWithImpulseResponse

    file = io.BytesIO()
    soundfile.write(file, room, 16000, "FLOAT", format="WAV")
    channels = list(range(room.shape[1])) if room.ndim > 1 else [0]
    recording = Recording.from_bytes(file.getvalue(), "room")
    reverb = ReverbWithImpulseResponse(recording, rir_channels=channels)
    return reverb(np.atleast_2d(np.asarray(clip, "float32").T), 16000).T.reshape(clip.shape)


def kaldi_fbank(clip, scale=32768, bins=80, **options):
    samples = as_tensor(clip)[None] * scale
    return torchaudio.compliance.kaldi.fbank(samples, num_mel_bins=bins, **options).numpy()


def hifigan_mel(clip, rate=22050, f_max=8000, bins=80):
    import librosa

    padded = torch.nn.functional.pad(as_tensor(clip)[None], (384, 384), "reflect")[0]
    window = torch.hann_window(1024, dtype=torch.float64)
    spectrum = torch.stft(padded, 1024, 256, window=window, center=False, return_complex=True)
    power = spectrum.abs().numpy() ** 2
    filters = librosa.filters.mel(sr=rate, n_fft=1024, n_mels=bins, fmax=f_max)
    return np.log((filters @ np.sqrt(power + 1e-9)).clip(1e-5)).T


def vocos_mel(clip, floor=1e-7):
    mel = torchaudio.transforms.MelSpectrogram(24000, 1024, 1024, 256, n_mels=100, power=1)
    return mel.double()(as_tensor(clip)).clamp(min=floor).log().T.numpy()


def masked(frames, row, name, axis, value=0):
    frames = np.array(frames)
    for start, width in zip(row[f"{name}.start"], row[f"{name}.width"], strict=True):
        np.moveaxis(frames, axis, 0)[start : start + width] = value
    return frames


def warped(frames, row, name):
    old, new = row[f"{name}.from"], row[f"{name}.to"]
    if old == new:
        return frames
    bins = as_tensor(frames).T[None]
    sides = (bins[..., :old], new), (bins[..., old:], len(frames) - new)
    stretched = [torch.nn.functional.interpolate(*side, mode="linear") for side in sides]
    return torch.cat(stretched, -1)[0].T.numpy()


def substituted(frames, row, name):
    result = np.array(frames)
    draws = (row[f"{name}.{draw}"] for draw in ("start", "width", "distance"))
    for start, width, distance in zip(*draws, strict=True):
        result[start : start + width] = frames[start - distance : start - distance + width]
    return result


def stacked(frames, count, stride):
    """By padding and unfolding, as FunASR's low frame rate does."""
    rows = -(-len(frames) // stride)
    padded = np.pad(frames, (((count - 1) // 2, count + stride), (0, 0)), "edge")
    windows = torch.from_numpy(padded).unfold(0, count, stride)[:rows]
    return windows.transpose(1, 2).reshape(rows, -1).numpy()
