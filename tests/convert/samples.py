"""Small input files of every kind, for the converter's tests and as seeds for its fuzzers."""

import io
import json
import pickle
import struct
import tarfile

import numpy as np
import soundfile

RATE = 8000


def clip(seed, length=None, channels=None):
    """int16 noise whose length depends on the seed."""
    length = 400 + 37 * seed if length is None else length
    shape = (length,) if channels is None else (length, channels)
    return np.random.default_rng(seed).integers(-20000, 20000, shape, dtype=np.int16)


def scaled(samples):
    return samples.astype(np.float32) / 32768


def write_audio(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def audio_bytes(samples, kind="WAV"):
    stream = io.BytesIO()
    soundfile.write(stream, samples, RATE, format=kind)
    return stream.getvalue()


def matrix(seed, rows, columns=5, dtype=np.float32):
    return np.random.default_rng(seed).normal(size=(rows, columns)).astype(dtype)


def central_records(count=3, length=20):
    return [
        {
            "audio": {
                "array": matrix(i, length + i, 1)[:, 0].copy(),
                "fft_mag": matrix(i + 100, length // 2 + i, 1)[:, 0].copy(),
                "features": {"rms": 0.25 * i, "zero_crossings": 70000 * i},
            },
            "label": i,
        }
        for i in range(count)
    ]


def kaldi_plain(values):
    token = {4: b"F", 8: b"D"}[values.itemsize] + {1: b"V ", 2: b"M "}[values.ndim]
    sizes = b"".join(struct.pack("<bi", 4, size) for size in values.shape)
    return b"\0B" + token + sizes + values.tobytes()


def kaldi_text(values):
    rows = "\n".join("  " + " ".join(repr(float(x)) for x in row) for row in values)
    return f" [\n{rows} ]\n".encode()


def kaldi_integers(values):
    return b"\0B" + b"".join(struct.pack("<bi", 4, x) for x in [len(values), *values])


def kaldi_compressed(token, seed, rows, columns=5):
    """Random codes in the format CM, CM2 or CM3, and the values that they stand for."""
    random = np.random.default_rng(seed)
    head = b"\0B" + token.encode() + b" " + struct.pack("<ffii", -2, 5, rows, columns)
    codes = random.integers(0, 65536 if token == "CM2" else 256, (rows, columns))
    if token == "CM2":
        return head + codes.astype("<u2").tobytes(), -2 + 5 * codes / 65535
    if token == "CM3":
        return head + codes.astype("u1").tobytes(), -2 + 5 * codes / 255
    marks = np.sort(random.integers(0, 65536, (columns, 4)))
    values = [
        np.interp(codes[:, c], [0, 64, 192, 255], -2 + 5 * marks[c] / 65535) for c in range(columns)
    ]
    body = marks.astype("<u2").tobytes() + codes.T.astype("u1").tobytes()
    return head + body, np.stack(values, axis=1)


def ark_bytes(objects):
    """The ark of {key: encoded object}, and each object's offset."""
    data, offsets = b"", {}
    for key, encoded in objects.items():
        data += key.encode() + b" "
        offsets[key] = len(data)
        data += encoded
    return data, offsets


def tar_bytes(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, data in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return stream.getvalue()


def npy_bytes(values):
    stream = io.BytesIO()
    np.save(stream, values)
    return stream.getvalue()


def json_lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def lhotse_cut(key, path, start, duration, channel=0, channels=(0,), **supervision):
    source = {"type": "file", "channels": list(channels), "source": str(path)}
    return {
        "id": key,
        "start": start,
        "duration": duration,
        "channel": channel,
        "supervisions": [{"id": key, "recording_id": "r", "start": 0, **supervision}],
        "recording": {"id": "r", "sources": [source], "sampling_rate": RATE},
        "type": "MonoCut",
    }


def pickle_seeds():
    import torch

    columns = {
        "key": np.array(["a", "bé"]),
        "arkname": np.array([b"feats.ark:2", b"feats.ark:2[0:1]"]),
        "linfo": np.array([3, 2]),
        "label": np.array([[1, 2, 2], [3, -1, 1]], dtype=">i4"),
    }
    objects = [
        central_records(2, 4),
        columns,
        {"a": (np.asfortranarray(matrix(0, 3, 2)), 8000, [1, 2]), "b": (matrix(1, 4, 2), 1, [])},
        [["a", "feats.ark:2", np.array([1, 2]), np.array([0.5])]],
        [{"feats": [[1.5, 2], [3, 4]], "text": ["a", "b"], "x": {1}, "y": np.float16(1)}],
        np.array([{"array": b"RIFF", "label": 2**70}, None], dtype=object),
    ]
    seeds = [pickle.dumps(each, protocol) for each in objects for protocol in (2, 4, 5)]
    tensors = [{"audio": torch.arange(6.0).reshape(2, 3).T[1:], "label": torch.tensor(1)}]
    seeds += [pickle.dumps(tensors, 2), pickle.dumps(tensors, 4), seeds[0] + seeds[1]]
    for is_zip in (True, False):
        stream = io.BytesIO()
        torch.save(tensors, stream, _use_new_zipfile_serialization=is_zip)
        seeds.append(stream.getvalue())
    return seeds


def arrays_seeds():
    import safetensors.numpy

    columns = {"feats": matrix(0, 2, 3), "label": np.arange(2)}
    ragged = np.array([clip(0, 3), clip(1, 4)], object)
    seeds = [npy_bytes(ragged), safetensors.numpy.save(columns, {"sample_rate": "8000"})]
    for arrays in columns, {"audio": ragged, "id": ["a", "b"]}, {"a": ragged[0], "b": ragged[1]}:
        np.savez(stream := io.BytesIO(), **arrays)
        seeds.append(stream.getvalue())
    return seeds


def ark_seeds():
    objects = {token: kaldi_compressed(token, 0, 3)[0] for token in ("CM", "CM2", "CM3")}
    objects |= {"f": kaldi_plain(matrix(0, 3)), "d": kaldi_plain(matrix(0, 2, dtype=np.float64))}
    objects |= {"t": kaldi_text(matrix(0, 2))}
    vectors = {"v": kaldi_plain(matrix(0, 1)[0]), "w": b"[ 1 2.5 ]\n"}
    audio = {"w": audio_bytes(clip(0, 4)), "f": b"AUDIO\1\4fLaC"}
    return [ark_bytes(each)[0] for each in (objects, vectors, {"i": kaldi_integers([1, 2])}, audio)]


def tar_seeds():
    members = [
        ("a.mel.npy", npy_bytes(matrix(0, 3, 2))),
        ("a.json", b'{"text": "x", "n": [1, 2]}'),
        ("a.cls", b"3"),
        ("a.txt", b"one"),
    ]
    wav = audio_bytes(clip(0, 4))
    trees = [
        [("train/x/a.wav", wav), ("test/_y/b_mic1.wav", wav), ("text", b"a one\nb|two\n")],
        [("w/a.wav", wav), ("t/a.txt", b"0 4 one"), ("a-1.trans.txt", b"a two")],
        [("t_0.5.wav", wav), ("t_0.5.txt", b"0 4 one"), ("__meta__/a", b"")],
    ]
    packed = [*(members[:count] for count in (1, 2, 4)), *trees]
    return [tar_bytes(each)[: 1024 * len(each) + 512] for each in packed]


def text_seeds():
    nemo = {"audio_filepath": "a.wav", "offset": 1, "duration": 0.5, "label": [[1], [2.5]]}
    texts = [
        'Title\nPath;Label;Gain;offset;duration\na.wav;1 2;"1.234,5";0;1\nb.wav;[3];;0,5;1\n',
        'file\tid\tsentence\tlabel\na.wav\tx\t"Hi," she said\tcat\nb.wav\ty\té\tdog\n',
        json_lines([nemo, nemo | {"id": 1, "more": {"a": None, "b": True}}]),
        json.dumps([lhotse_cut("a", "a.wav", 0, 1, text="x", custom={"y": 1})]),
        "a feats.ark:2[0:1,1:2]\nb feats.ark:2[:,0:1]\n",
        "a sph2pipe -f wav -p -c 1 'a.sph' |\nb flac -cds b.flac |\nc c.wav\n",
        "a sox -t flac a.flac -r 8k -t wav - remix 1 |\nb ffmpeg -i b.mp3 -ac 1 -f wav - |\n",
        "id,wav,start_ms,end,channel,_skipme\na,s.tar/a.wav,0,0:01.5,A,\nb,s.tar:0:9,1,-1,1,no\n",
        "a|one, two|3\nb|x|4\n",
        "a.wav\nb/c.wav\n",
        '{"data": [{"path": "a.wav", "segments": [{"begin": 0, "end": Infinity, "n": NaN}]}]}',
        json_lines(
            [
                lhotse_cut("a", "cat a.wav", 0, 1)["recording"],
                {"id": "s", "recording_id": "r", "start": 0, "duration": 1, "channel": [0]},
            ]
        ),
        "path\tlabel\na.wav\t['a b', 'é']\nb.wav\te\u0301, 狗;c\nc.wav\t[0, 137]\n",
        "<unk> 0\n<space> 1\na 2\n",
        '{"a": 1, "|": 2}',
    ]
    return [text.encode() for text in texts] + [
        texts[1].encode("utf-16"),
        texts[1].encode("cp1252"),
    ]


SEEDS = {
    "ark": ark_seeds,
    "arrays": arrays_seeds,
    "pickle": pickle_seeds,
    "tar": tar_seeds,
    "text": text_seeds,
}
