"""Text is UTF-8, or what its byte order mark or --encoding says. Nothing is guessed."""

import json
import pickle

import pytest
from convert.samples import clip, write_audio

SENTENCES = {
    "GBK": "今天 天气 很好",
    "Shift_JIS": "表示 ソフト",  # whose second bytes include a backslash
    "Big5": "許功蓋 你好",
    "Windows-1251": "добрый день",
    "Windows-1252": "café “noir”",
    "UTF-16BE": "déjà vu",
}


@pytest.fixture(autouse=True)
def clips(tmp_path):
    for seed, name in enumerate("ab"):
        write_audio(tmp_path / "clips" / f"{name}.wav", clip(seed))


@pytest.mark.parametrize("encoding", SENTENCES)
def test_another_encoding_is_refused_until_it_is_named(convert, refuse, write, encoding):
    sentence = SENTENCES[encoding]
    table = write("t.csv", f"path,text\nclips/a.wav,x\nclips/b.wav,{sentence}\n".encode(encoding))
    message = refuse(table)
    assert f"line {1 if '16' in encoding else 3} is not UTF-8" in message
    assert "--encoding=" in message
    assert convert(table, "--encoding", encoding).column("text") == ["x", sentence]


def test_the_encoding_holds_for_every_kind_of_input(convert, refuse, write, tmp_path):
    sentence = SENTENCES["GBK"]
    text = write("data/text", f"a {sentence}\nb {sentence} 吗\n".encode("gbk"))
    write("data/wav.scp", f"a {tmp_path}/clips/a.wav\nb {tmp_path}/clips/b.wav\n")
    line = json.dumps({"audio_filepath": "clips/a.wav", "text": sentence}, ensure_ascii=False)
    old_pickle = pickle.dumps([{"audio": clip(0), "text": sentence.encode("gbk")}])
    for inputs, name in (
        ([text.parent], "text"),
        ([tmp_path / "clips", "--labels", text], "label"),
        ([write("m.jsonl", line.encode("gbk"))], "text"),
        ([write("p.pkl", old_pickle)], "text"),
    ):
        assert "--encoding" in refuse(*inputs)
        assert convert(*inputs, "--encoding=GBK").column(name)[0] == sentence


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_goes_before_the_flag(convert, write, encoding):
    table = write("t.csv", "path,text\nclips/a.wav,é\n".encode(encoding))
    assert convert(table, "--encoding=GBK").column("text") == ["é"]


def test_a_wrong_encoding_is_named(refuse, write):
    table = write("t.csv", b"path,text\nclips/a.wav,\x81\n")
    assert "line 2 is not Windows-1252" in refuse(table, "--encoding=Windows-1252")
    assert '"klingon" is not known' in refuse(table, "--encoding=klingon", status=2)
