"""The Markdown tables that bench/compare prints."""

from collections.abc import Callable
from typing import Any

OURS = {"defaults": "Defaults", "mmap": "`io=mmap`", "fastest": "`io=mmap verify=false`"}
PEERS = {
    "h5py": "DataLoader, h5py",
    "flat": "DataLoader, h5py on flat arrays",
    "ram": "DataLoader, tensors in RAM",
    "soundfile": "DataLoader, soundfile",
    "lhotse": "Lhotse",
    "dali": "DALI",
    "spdl": "SPDL",
}

Figures = dict[str, float]


def print_table(
    rates: dict[str, Figures],
    needs: str,
    header: list[str],
    cells: Callable[[str, Figures], list[str]],
) -> None:
    """A row for each workload that has the figure `needs`."""
    rows = [[name, *cells(name, rate)] for name, rate in rates.items() if needs in rate]
    if rows:
        for row in [["Workload", *header], ["---"] * (1 + len(header)), *rows]:
            print(f"| {' | '.join(row)} |")
        print()


def beside(rate: Figures, ours: str, theirs: str) -> str:
    return f"{rate[theirs]:,.0f} ({rate[ours] / rate[theirs]:.2f}x)" if theirs in rate else ""


def share(rate: Figures, part: str, whole: str) -> str:
    return f"{rate[part]:,.0f} ({rate[part] / rate[whole]:.0%})"


def fastest_peer(rate: Figures) -> str:
    return max((peer for peer in PEERS if peer in rate), key=lambda peer: rate[peer])


def print_against_all(rates: dict[str, Figures], notes: dict[str, Any]) -> None:
    peers = [peer for peer in PEERS if any(peer in rate for rate in rates.values())]

    def cell(workload: str, peer: str) -> str:
        if workload in notes.get(peer, {}).get("cannot", {}):
            return "cannot"
        return f"{rates[workload][peer]:,.0f}" if peer in rates[workload] else ""

    print_table(
        rates,
        "defaults",
        [*OURS.values(), *(PEERS[peer] for peer in peers)],
        lambda name, _: [cell(name, key) for key in [*OURS, *peers]],
    )


def print_ratios(rates: dict[str, Figures]) -> None:
    def cells(_: str, rate: Figures) -> list[str]:
        peer, usual = fastest_peer(rate), "h5py" if "h5py" in rate else "soundfile"
        over_fastest = [f"{rate[key] / rate[peer]:.2f}x" if key in rate else "" for key in OURS]
        return [PEERS[peer], *over_fastest, f"{rate['defaults'] / rate[usual]:.1f}x"]

    header = [f"{label} over it" for label in OURS.values()]
    usual = "Defaults over DataLoader with h5py or soundfile"
    print_table(rates, "defaults", ["The fastest peer", *header, usual], cells)


def print_codecs(report: dict[str, Any], rates: dict[str, Figures]) -> None:
    def sizes(name: str, _: Figures) -> list[str]:
        size = report["workloads"][name]["bytes"]
        flac = f"{size['flac'] / size['raw']:.1%}" if "flac" in size else ""
        megabytes = [f"{size[key] / 1e6:,.1f} MB" for key in ("files", "raw")]
        return [*megabytes, flac, f"{size['keep'] / size['files']:.1%}"]

    header = ["The files", "`codec=raw`", "`codec=flac`, of raw", "`codec=keep`, of the files"]
    print_table(rates, "samples", header, sizes)
    print_table(
        rates,
        "samples",
        [
            "The decoder alone, on the files",
            "Converting with `codec=keep` (share of it)",
            "The decoder alone, on the shards",
            "Loading samples with the defaults (share of it)",
        ],
        lambda _, rate: [
            f"{rate['decode_files']:,.0f}",
            share(rate, "convert_keep", "decode_files"),
            f"{rate['decode_stored']:,.0f}",
            share(rate, "samples", "decode_stored"),
        ],
    )


def print_notes(report: dict[str, Any]) -> None:
    if len(report["pieces"]) > 1:
        pieces = [f"{', '.join(it['workloads'])} at {it['started']}" for it in report["pieces"]]
        print(f"- Measured in pieces, each workload beside its peers: {'; '.join(pieces)}.")
    for name, reason in report["skipped"].items():
        print(f"- `{name}` was skipped: {reason}.")
    for name, result in report["workloads"].items():
        if "baseline_cannot" in result:
            print(f"- The baseline cannot run `{name}`: {result['baseline_cannot']}")
    for peer, note in report["peers"].items():
        if "skipped" in note:
            print(f"- **{PEERS[peer]}** was skipped: {note['skipped']}.")
            continue
        print(
            f"- **{PEERS[peer]}**: {note['how']}.", *[f"It {note['lacks']}."] * bool(note["lacks"])
        )
        chosen: dict[str, list[str]] = {}
        for name, result in report["workloads"].items():
            if settings := result["peer_settings"].get(peer):
                text = " ".join(f"{key}={value}" for key, value in settings.items())
                chosen.setdefault(f"Best with {text}", []).append(name)
        for name, reason in note["cannot"].items():
            chosen.setdefault(f"Cannot ({reason})", []).append(name)
        for text, names in chosen.items():
            print(f"  - {text}: {', '.join(names)}.")


def print_tables(report: dict[str, Any]) -> None:
    rates = {name: result["records_per_second"] for name, result in report["workloads"].items()}
    print("Records a second. In brackets, ours as a multiple or a share of the other's.\n")
    print_against_all(rates, report["peers"])
    print_ratios(rates)
    print_table(
        rates,
        "baseline",
        ["Defaults", f"The defaults of {report.get('baseline')}"],
        lambda _, rate: [f"{rate['defaults']:,.0f}", beside(rate, "defaults", "baseline")],
    )
    print_table(
        rates,
        "limit",
        [*OURS.values(), "Copy limit", "Python `Loader` (share of C)"],
        lambda _, rate: [
            *(share(rate, key, "limit") for key in OURS),
            f"{rate['limit']:,.0f}",
            share(rate, "python", "defaults"),
        ],
    )
    print_codecs(report, rates)
    print_table(
        rates,
        "in_place",
        ["The peer's own file, read in place", PEERS["h5py"]],
        lambda _, rate: [f"{rate['in_place']:,.0f}", beside(rate, "in_place", "h5py")],
    )
    print_table(
        rates,
        "collator_main",
        ["`Collator`", "`pad_sequence`, one thread", "`pad_sequence`, its default threads"],
        lambda _, rate: [
            f"{rate['collator_worker']:,.0f}",
            beside(rate, "collator_worker", "pad_sequence_worker"),
            beside(rate, "collator_main", "pad_sequence_main"),
        ],
    )
    print_table(
        rates,
        "resident",
        ["`resident_bytes=all`", "torchaudio, with the audio on the GPU already"],
        lambda _, rate: [f"{rate['resident']:,.0f}", beside(rate, "resident", "on_device")],
    )
    print_notes(report)
