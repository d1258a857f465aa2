"""The files are what docs/format.md says, as h5py and xxHash's own binding read them."""

import json
import struct

import h5py
import numpy as np
import xxhash
from support import ROOT, records, run


def test_the_files_follow_the_format(tmp_path):
    folder = tmp_path / "feats"
    run("bench", "--workload=feats", "--records=3", f"--keep={folder}", "--seconds=0")
    for name, magic in [("index.h5", b"COLLATEI"), ("shard-00000.h5", b"COLLATES")]:
        data = (folder / name).read_bytes()
        header = (magic, 1, len(data), xxhash.xxh3_64_intdigest(data[512:]))
        assert struct.unpack_from("<8sQQQ", data) == header

    with h5py.File(folder / "index.h5") as index, h5py.File(folder / "shard-00000.h5") as shard:
        schema = json.loads(index["schema"][()].tobytes())
        assert [
            (field["name"], field["shape"], field["in_index"]) for field in schema["fields"]
        ] == [
            ("feats", [None, 80], False),
            ("label", [None], True),
            ("weight", [], True),
        ]
        assert index["keys/values"][()].tobytes() == b"0\x001\x002\x00"
        assert index["fields/feats/shard_positions"][0] == shard["feats/values"].id.get_offset()
        checksums = []
        for i, record in enumerate(records(folder)):
            for group, name in [(shard, "feats"), (shard, "label"), (index["fields"], "label")]:
                start, end = group[name]["offsets"][i : i + 2]
                assert np.array_equal(group[name]["values"][start:end], record[name])
            assert index["fields/weight/values"][i] == record["weight"]
            stored = record["feats"].tobytes()
            blocks = [stored[at : at + 65536] for at in range(0, len(stored), 65536)]
            checksums += map(xxhash.xxh3_64_intdigest, blocks)
        assert index["fields/feats/checksums"][()].tolist() == checksums


def test_the_same_records_give_the_same_bytes(sample, tmp_path):
    run("convert", ROOT / "data" / "sample.tsv", "-o", tmp_path / "again", "--shard-bytes=300K")
    for path in sample.iterdir():
        assert path.read_bytes() == (tmp_path / "again" / path.name).read_bytes()
