"""Columns that name a part of a file: its times in any unit, and its channel."""

import json

import pytest
from convert.samples import RATE, clip, json_lines, scaled, write_audio

LONG, CALL = clip(0, 2 * RATE), clip(1, RATE, channels=2)
PARTS = [scaled(LONG[:4000]).tolist(), scaled(LONG[6000:14000]).tolist()]


@pytest.fixture(autouse=True)
def recordings(tmp_path):
    write_audio(tmp_path / "long.wav", LONG)
    write_audio(tmp_path / "call.wav", CALL)


def table(header, *rows, path="long.wav"):
    return f"path,{header}\n" + "".join(f"{path},{row}\n" for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        table("start,end", "0,0.5", "0.75,1.75"),
        table("Begin Time,End Time", "0,0.5", "0.75,1.75"),
        table("start,duration", "0,0.5", "0.75,1"),
        table("offset,duration,start,end", "0,0.5,60,60.5", "0.75,1,70,71"),
        table("Start (s),End (s)", "0,0.5", "0.75,1.75"),
        table("t_start[ms],t_end[ms]", "0,500", "750,1750"),
        table("audio_start_sec,duration", "0,0.5", "0.75,1"),
        table("onset,offset", "0,0.5", "0.75,1.75"),
        table("start,stop,duration", "0,4000,2.0", "6000,14000,2.0"),
        table("start_ms,end_ms", "0,500", "750,1750"),
        table("start,end,duration", "0,500,0.5", "750,1750,1.0"),
        table("start_sample,end_sample", "0,4000", "6000,14000"),
        table("start,end", "00:00:00.000,00:00:00.500", "0:00.75,0:01.75"),
        json_lines(
            {"wav": "long.wav", "startTime": a, "endTime": b} for a, b in [(0, 0.5), (0.75, 1.75)]
        ),
        json.dumps(
            {
                key: {"wav": {"file": "long.wav", "start": a, "stop": b}}
                for key, a, b in [("a", 0, 4000), ("b", 6000, 14000)]
            }
        ),
        json.dumps(
            {
                "version": "1",
                "audios": [
                    {
                        "path": "long.wav",
                        "duration": 2,
                        "segments": [
                            {"sid": "a", "begin_time": 0, "end_time": 0.5, "sets": ["XL"]},
                            {"sid": "b", "begin_time": 0.75, "end_time": 1.75, "sets": []},
                        ],
                    }
                ],
            }
        ),
    ],
)
def test_each_way_to_give_times_cuts_the_same_samples(convert, write, text):
    assert convert(write("list", text)).column("audio") == PARTS


def test_an_unclear_unit_is_refused_with_the_flags_that_settle_it(convert, refuse, write):
    path = write("list.csv", table("start,end", "0,500", "750,1750"))
    assert "--time-unit=milliseconds, --time-unit=samples, or --time-unit=none" in refuse(path)
    assert convert(path, "--time-unit=milliseconds").column("audio") == PARTS
    assert convert(path, "--time-unit=samples").column("audio_lengths") == [500, 1000]
    whole = write("whole.csv", table("id,start,end", "a,0,500", "b,750,1750"))
    assert convert(whole, "--time-unit=none").column("audio_lengths") == [len(LONG)] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("start,end", "30.5,31", "40,41.5"), "do not fit the files"),
        (table("start,end", '0,"1,500"'), "decimals or thousands"),
        (table("start,end", "0,0.5", ",1.5"), 'an end, but no "start"'),
        (table("start_time", "30"), "no end or duration"),
        (table("start_ms,end_sample", "0,500"), "different units"),
        (table("start,end", "0,0.5", "0.5,1", "1,9.5"), "line 4"),
        (table("start,end", "0,0.5", "0.5,1", "1,0.5"), "does not end after its start"),
        (table("start,end", "0,0.5", "soon,1"), 'its start is "soon"'),
    ],
)
def test_times_that_cannot_be_right_are_refused(refuse, write, text, cause):
    assert cause in refuse(write("list.csv", text))


def test_clips_that_were_cut_before_are_read_whole(convert, write):
    dataset = convert(write("list.csv", "path,start,end\nlong.wav,0.3,2.3\ncall.wav,58.5,59.5\n"))
    assert dataset.column("audio_lengths") == [len(LONG), len(CALL)]
    assert dataset.column("start") == [0.3, 58.5]


def test_lines_without_an_end_and_columns_of_dates(convert, write):
    text = table("id,start,end", "a,0.5,1", "b,1.5,-1", "c,,", "d,0,0")
    assert convert(write("a.csv", text)).column("audio_lengths") == [4000, 4000, 16000, 16000]
    text = table("start,end", "2020-01-01,2020-01-02")
    assert convert(write("b.csv", text)).column("audio_lengths") == [16000]


@pytest.mark.parametrize("names", [(0, 1), (1, 2), ("A", "B"), ([0], [1])])
def test_each_line_takes_its_channel(convert, write, names):
    rows = [{"path": "call.wav", "offset": 0.5, "duration": 0.25, "channel": c} for c in names]
    dataset = convert(write("list.jsonl", json_lines(rows)))
    assert dataset.column("audio") == scaled(CALL[4000:6000]).T.tolist()
    assert dataset.keys == ["call-0000500-0000750-ch0", "call-0000500-0000750-ch1"]


def test_a_channel_that_cannot_be_the_files_is_only_a_field(convert, write):
    assert convert(write("a.csv", table("channel", "3"))).column("audio") == [scaled(LONG).tolist()]
    named = convert(write("b.csv", table("channel", "BBC", path="call.wav")))
    assert named.column("audio") == convert(write("c.txt", "call.wav")).column("audio")
    forced = convert(write("d.csv", table("channel", "0", path="call.wav")), "--channel=1")
    assert forced.column("audio") == [scaled(CALL[:, 1]).tolist()]


def test_skipme_is_counted_as_filtered(convert, write):
    marks = [False, True, 0, 1, "", "low score", None]
    rows = [
        {"id": i, "audio_filepath": "gone.wav" if mark else "long.wav", "_skipme": mark}
        for i, mark in enumerate(marks)
    ]
    dataset = convert(write("list.json", json_lines(rows)))
    assert dataset.keys == ["0", "2", "4", "6"] and dataset.fields == {"audio"}
    assert "7 input records: 4 written, 3 filtered, 0 skipped" in dataset.summary
    assert "low score" in dataset.notes


def test_infinity_in_json_is_kept(convert, write):
    values = [float("inf"), -float("inf"), 1.7976931348623157e308]
    rows = [
        {"id": i, "path": "long.wav", "snr": x, "both": [x, 1], "text": "Infinity"}
        for i, x in enumerate(values)
    ]
    dataset = convert(write("list.jsonl", json_lines(rows)))
    assert dataset.column("snr") == values
    assert dataset.column("both") == [[x, 1] for x in values]
    assert dataset.column("text") == ["Infinity"] * 3


def test_segments_with_text_go_before_their_recordings_class(convert, write):
    parts = [{"start": a, "end": b, "text_raw": "hi"} for a, b in [(0, 0.5), (0.75, 1.75)]]
    talk = {"path": "long.wav", "category": "news", "transcript": "", "segments": parts}
    assert convert(write("l.jsonl", json_lines([talk]))).column("audio") == PARTS
    whole = talk | {"transcript": "hi hi"}
    assert convert(write("l.jsonl", json_lines([whole]))).column("audio_lengths") == [len(LONG)]


def test_clips_that_were_cut_before_may_be_short(convert, write):
    rows = "id,path,start,end\na,long.wav,30,32\nb,long.wav,40,42\nc,call.wav,50,52\n"
    assert convert(write("l.csv", rows)).column("audio_lengths") == [2 * RATE, 2 * RATE, RATE]


def test_small_numbers_are_not_taken_for_milliseconds(convert, refuse, write):
    path = write("l.csv", table("start,end", "0,50", "75,175"))
    assert "--time-unit=milliseconds" in refuse(path)
    assert convert(path, "--time-unit=milliseconds").column("audio_lengths") == [400, 800]


def test_a_count_of_channels_picks_none(convert, write, tmp_path):
    dataset = convert(write("l.csv", "path,channel\ncall.wav,2\nlong.wav,1\n"))
    assert dataset.column("audio")[0] == convert(tmp_path / "call.wav").column("audio")[0]


def test_starts_under_another_name_do_not_give_whole_files(convert, refuse, write):
    path = write("l.csv", table("id,start_frame,end_frame", "a,0,4000", "b,6000,14000"))
    assert 'differ in "start_frame"' in refuse(path)
    assert convert(path, "--columns=path,id,start_sample,end_sample").column("audio") == PARTS
    assert convert(path, "--time-unit=none").column("audio_lengths") == [len(LONG)] * 2
