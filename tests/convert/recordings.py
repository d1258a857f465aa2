"""Audio files from FFmpeg and other encoders, and the samples that FFmpeg reads from them."""

import ctypes
import ctypes.util
import subprocess

import numpy as np
import soundfile


def ffmpeg(*arguments):
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def voice(seconds, rate=16000, channels=1, seed=0):
    """A rising tone in noise that swells and fades, so that bit rates and block sizes vary."""
    time = np.arange(int(seconds * rate))[:, None] / rate
    noise = np.random.default_rng(seed).normal(size=(len(time), channels))
    tone = np.sin(2 * np.pi * (200 + 30 * time + 70 * np.arange(channels)) * time)
    return (6000 * tone + 2500 * noise * (np.sin(11 * time) > 0.3)).astype(np.int16)


def encode(folder, samples, rate, recipes):
    """Makes a file for each name, with its flags. One process does all, as starting is slow."""
    soundfile.write(folder / ".source.wav", samples, rate)
    outputs = [word for name, flags in recipes.items() for word in [*flags.split(), folder / name]]
    ffmpeg("-i", folder / ".source.wav", *outputs)
    return {name: folder / name for name in recipes}


def decode(paths, *flags):
    """The samples of each file by its name, as [N, channels]."""
    inputs = [word for path in paths for word in (*flags, "-i", path)]
    results = [path.with_name(f".{path.name}.wav") for path in paths]
    outputs = [("-map", f"{i}:a", "-c:a", "pcm_f32le", path) for i, path in enumerate(results)]
    ffmpeg(*inputs, *(word for output in outputs for word in output))
    return {
        path.name: soundfile.read(result, dtype="float32", always_2d=True)[0]
        for path, result in zip(paths, results, strict=True)
    }


def write_flac(path, samples, bits):
    """FFmpeg writes only 16 and 24 bits."""
    library = ctypes.CDLL(ctypes.util.find_library("FLAC"))
    library.FLAC__stream_encoder_new.restype = ctypes.c_void_p
    encoder = ctypes.c_void_p(library.FLAC__stream_encoder_new())
    library.FLAC__stream_encoder_set_channels(encoder, 1)
    library.FLAC__stream_encoder_set_bits_per_sample(encoder, bits)
    assert library.FLAC__stream_encoder_init_file(encoder, bytes(path), None, None) == 0
    data = samples.astype(np.int32).tobytes()
    assert library.FLAC__stream_encoder_process_interleaved(encoder, data, len(samples))
    assert library.FLAC__stream_encoder_finish(encoder)
    library.FLAC__stream_encoder_delete(encoder)
    return path


def shorten_sphere(samples, rate=8000):
    """One channel of int16, with no prediction."""

    def rice(value, bits):
        return "0" * (value >> bits) + "1" + format(value % (1 << bits) + (1 << bits), "b")[1:]

    def number(value):
        return rice(value.bit_length(), 2) + rice(value, value.bit_length())

    little_endian_int16, block, energy, no_prediction, end, new_block = 5, 256, 12, 0, 4, 5
    code = "".join(map(number, [little_endian_int16, 1, block, 0, 0, 0]))
    for start in range(0, samples.size, block):
        values = samples.ravel()[start : start + block].tolist()
        if len(values) < block:
            code += rice(new_block, 2) + number(len(values))
        code += rice(no_prediction, 2) + rice(energy, 3)
        code += "".join(rice(2 * v if v >= 0 else -2 * v - 1, energy + 1) for v in values)
    code += rice(end, 2)
    code += "0" * (-len(code) % 32)
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {samples.size}\n"
        f"sample_rate -i {rate}\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n"
        "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    return header.encode().ljust(1024) + b"ajkg\2" + int(code, 2).to_bytes(len(code) // 8, "big")
