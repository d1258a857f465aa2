"""The Markdown tables that bench/compare prints."""

from collections.abc import Callable
from typing import Any

from workloads import WORKLOADS

IN_PLACE_TARGETS = {"feats": 5}  # also read from the h5py peer's own file, as a multiple of it
PEERS = {
    "h5py": "DataLoader, h5py",
    "flat": "DataLoader, h5py on flat arrays",
    "ram": "DataLoader, tensors in RAM",
    "lhotse": "Lhotse",
    "dali": "DALI",
    "spdl": "SPDL",
}
DATA_LOADERS = ["h5py", "flat", "ram"]  # what our defaults are set against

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
    return f"{rate[theirs]:,.0f} ({rate[ours] / rate[theirs]:.1f}x)" if theirs in rate else ""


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
        "fastest",
        ["`io=mmap verify=false`", *(PEERS[peer] for peer in peers), "To the fastest (aim: 2x)"],
        lambda name, rate: [
            f"{rate['fastest']:,.0f}",
            *(cell(name, peer) for peer in peers),
            f"{rate['fastest'] / rate[fastest_peer(rate)]:.2f}x {PEERS[fastest_peer(rate)]}",
        ],
    )


def print_notes(report: dict[str, Any]) -> None:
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
    peers = [peer for peer in DATA_LOADERS if any(peer in rate for rate in rates.values())]
    print("Records a second. In brackets, ours as a multiple of the peer's.\n")
    print_against_all(rates, report["peers"])
    print_table(
        rates,
        "defaults",
        ["Our defaults", "Target", *(PEERS[peer] for peer in peers)],
        lambda name, rate: [
            f"{rate['defaults']:,.0f}",
            f"{WORKLOADS[name].target}x",
            *(beside(rate, "defaults", peer) for peer in peers),
        ],
    )
    print_table(
        rates,
        "limit",
        ["Copy limit", "`io=mmap verify=false` (share of it)", "Python `Loader` (share of C)"],
        lambda _, rate: [
            f"{rate['limit']:,.0f}",
            share(rate, "fastest", "limit"),
            share(rate, "python", "defaults"),
        ],
    )
    print_table(
        rates,
        "in_place",
        ["The peer's own file, read in place", "Target", PEERS["h5py"]],
        lambda name, rate: [
            f"{rate['in_place']:,.0f}",
            f"{IN_PLACE_TARGETS[name]}x",
            beside(rate, "in_place", "h5py"),
        ],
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
