"""The index of version 2: verified as it is used, and harmless whatever its checksums vouch for."""

import json
import random
import shutil
import struct
import subprocess

import h5py
import numpy as np
import pytest
import soundfile
import xxhash
from forging import BLOCK, vouch_for
from support import BUILD, run


def attempt(*arguments):
    """Its exit status and output. A crash or a sanitizer's report is neither 0, 1 nor 2."""
    command = [BUILD / "bin" / "collate-inspect", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    assert result.returncode in (0, 1, 2) and "Sanitizer" not in result.stderr, result.stderr
    assert "runtime error" not in result.stderr, result.stderr
    return result


def where(folder, name):
    with h5py.File(folder / "index.h5") as index:
        return index[name].id.get_offset(), index[name].id.get_storage_size()


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """MP3, Vorbis and our own FLAC, with text that fills many blocks of the index."""
    folder = tmp_path_factory.mktemp("kept")
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, 40_000)
    lines = []
    for i, kind in enumerate(["mp3", "ogg", "wav"] * 2):
        soundfile.write(folder / f"{i}.{kind}", noise[: 40_000 - i], 16000)
        lines.append(json.dumps({"audio_filepath": f"{i}.{kind}", "text": f"{i} a" * 30_000}))
    (folder / "list.jsonl").write_text("\n".join(lines))
    run("convert", folder / "list.jsonl", "-o", folder / "out", "--codec=keep")
    return folder / "out"


def test_the_checksums_are_as_documented(kept):
    index = (kept / "index.h5").read_bytes()
    assert vouch_for(bytearray(index)) == index


def test_damage_is_met_only_when_its_part_is_used(kept, tmp_path):
    shutil.copytree(kept, tmp_path / "data")
    offset, size = where(kept, "fields/text/values")
    index = bytearray((kept / "index.h5").read_bytes())
    index[offset + size // 2] ^= 1
    (tmp_path / "data" / "index.h5").write_bytes(index)
    flags = ["--device=cpu", "--shuffle=false"]
    audio = [*flags, "--fields=audio"]
    assert (
        run("inspect", "dump", tmp_path / "data", *audio).stdout
        == run("inspect", "dump", kept, *audio).stdout
    )
    for command in (["dump", *flags], ["dump", *flags, "--on-bad-record=skip"], ["verify"]):
        result = run("inspect", command[0], tmp_path / "data", *command[1:], status=1)
        assert "checksum mismatch. Restore the index" in result.stderr
        assert command == ["verify"] or run("inspect", "dump", kept, *flags).stdout.startswith(
            result.stdout
        )
    result = run("convert", tmp_path / "data", "-o", tmp_path / "again", status=1)
    assert "checksum mismatch" in result.stderr


@pytest.mark.parametrize("name", ["offsets", "places", "forms", "seek_points"])
def test_numbers_that_make_no_sense_never_crash(kept, tmp_path, name):
    shutil.copytree(kept, tmp_path / "data")
    draw, refused = random.Random(0), 0
    offset, size = where(kept, f"fields/audio/{name}")
    for _ in range(20):
        index = bytearray((kept / "index.h5").read_bytes())
        index[offset + draw.randrange(size)] ^= draw.choice([1, 0x10, 0x80, 0xFF])
        (tmp_path / "data" / "index.h5").write_bytes(vouch_for(index))
        flags = ["--device=cpu", "--fields=audio", draw.choice(["--crop-seconds=0.3", "--io=mmap"])]
        refused += attempt("dump", tmp_path / "data", *flags).returncode != 0
    assert refused > 0


def test_damaged_frames_that_pass_the_checksum_give_an_error_or_the_whole_length(kept, tmp_path):
    shutil.copytree(kept, tmp_path / "data")
    with h5py.File(kept / "index.h5") as index:
        places, lengths = index["fields/audio/places"][:], np.diff(index["fields/audio/offsets"])
    draw, refused = random.Random(0), 0
    for _ in range(30):
        _, offset, size, first, _ = map(int, places[draw.randrange(len(places))])
        shard = bytearray((kept / "shard-00000.h5").read_bytes())
        at = offset + draw.randrange(size)
        count = draw.choice([1, offset + size - at])
        shard[at : at + count] = draw.choice([bytes, draw.randbytes])(count)
        index = bytearray((kept / "index.h5").read_bytes())
        for block, start in enumerate(range(offset, offset + size, BLOCK), first):
            digest = xxhash.xxh3_64_intdigest(shard[start : min(start + BLOCK, offset + size)])
            struct.pack_into(
                "<Q", index, where(kept, "fields/audio/checksums")[0] + 8 * block, digest
            )
        (tmp_path / "data" / "shard-00000.h5").write_bytes(shard)
        (tmp_path / "data" / "index.h5").write_bytes(vouch_for(index))
        result = attempt(
            "dump", tmp_path / "data", "--device=cpu", "--fields=audio", "--shuffle=false"
        )
        shapes = [
            json.loads(line)["fields"]["audio"]["shape"] for line in result.stdout.splitlines()
        ]
        assert shapes == [[1, length] for length in lengths[: len(shapes)]]
        assert (result.returncode == 0) == (len(shapes) == len(lengths))
        refused += result.returncode != 0
    assert refused > 15
