"""One workload of bench/compare: the checks that all do the same work, and the rounds."""

import argparse
import contextlib
import glob
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import harness
import peers
import torch
from harness import FASTEST, MAPPED, warm
from peers import Peer, Settings
from speech import Corpus
from tables import PEERS, Figures
from workloads import WORKLOADS, Record

IN_PLACE = {"feats"}  # which we also read from the h5py peer's own file
ONLY_FOR_COPYING = {"flat", "ram"}  # computing takes DataLoader far longer than reading
REPLAYED = 128  # records, which meet every branch of a list of transforms
ROUNDING = 2e-2  # of a logarithm, in a bin that is nearly empty
EMPTIED = -14.0  # a logarithm below which an MP3's bins hold little but rounding
CONTENDER = 0.8  # of the best setting's rate: a slower one gets no second round


def takes_part(peer: str, name: str) -> bool:
    return not (WORKLOADS[name].computes and peer in ONLY_FOR_COPYING)


def apart_from_workers(settings: list[Settings]) -> list[Settings]:
    """The first of each group that differs only in its number of workers."""
    return list({repr(each | {"workers": 0}): each for each in reversed(settings)}.values())


class Comparison:
    """One workload, and the ways to load it. `for_baseline` is the other build's dataset."""

    def __init__(
        self,
        name: str,
        folder: Path,
        made: dict[str, Peer],
        arguments: argparse.Namespace,
        corpus: Corpus | None,
        for_baseline: Path,
    ) -> None:
        self.name, self.folder, self.arguments = name, folder, arguments
        self.corpus, self.for_baseline = corpus, for_baseline
        self.workload = WORKLOADS[name]
        self.batch_size, self.flags = self.workload.batch_size, self.workload.flags(folder)
        self.baseline: Path | None = arguments.baseline
        self.peers = {
            key: peer
            for key, peer in made.items()
            if name not in peer.cannot and takes_part(key, name)
        }
        self.settings = {key: self.candidates(peer) for key, peer in self.peers.items()}
        self.tried: dict[str, list[dict[str, Any]]] = {}
        self.notes: dict[str, Any] = {}

    def candidates(self, peer: Peer) -> list[Settings]:
        own, counts = peer.settings(self.name), self.arguments.peer_workers
        if not counts:
            return own
        return [each | {"workers": count} for each in apart_from_workers(own) for count in counts]

    def command(self, name: str, *flags: object, bin: Path | None = None) -> Any:
        common = [f"--device={self.arguments.device}", f"--batch-size={self.batch_size}"]
        return harness.run_json((bin or self.arguments.bin) / f"collate-{name}", *common, *flags)

    def bench(self, *flags: object, bin: Path | None = None) -> Any:
        seconds = f"--seconds={self.arguments.seconds}"
        return self.command("bench", "--json", seconds, *flags, bin=bin)

    def rate(self, path: Path, *flags: object) -> float:
        """For a glob, collate-bench leaves out the copy limit, which takes longer than the rest."""
        pattern = f"{glob.escape(str(path)[:-1])}[{path.name[-1]}]"
        return float(self.bench(pattern, *flags)["records_per_second"])

    def first_batch(self, path: Path, workload: str, bin: Path | None = None) -> Record:
        flags = ["--values", "--steps=1", "--batch-size=2", *WORKLOADS[workload].flags(path)]
        return {
            name: torch.tensor(it["values"], dtype=getattr(torch, it["dtype"])).reshape(it["shape"])
            for name, it in self.command("inspect", "dump", path, *flags, bin=bin)["fields"].items()
            if not name.startswith("record_")
        }

    def assert_same(self, who: str, theirs: Record, ours: Record) -> None:
        """Stored values must be the same bit for bit, and computed ones within rounding."""
        differs = f"{who} does not give our batch of {self.name}: {{}}".format
        bound = ROUNDING if self.workload.computes else 0
        if self.workload.data == "mp3":
            theirs, ours = (it | {"feats": it["feats"].clamp(EMPTIED)} for it in (theirs, ours))
        torch.testing.assert_close(theirs, ours, rtol=0, atol=bound, msg=differs)
        if "audio" in ours:
            torch.testing.assert_close(theirs["audio"], ours["audio"], rtol=0, atol=0, msg=differs)

    def check_same_work(self, ours: Record) -> None:
        """Every peer must give our first batch; a small one, as it comes by JSON."""
        workload, device = self.workload.same_as or self.name, self.arguments.device
        if self.name in IN_PLACE:
            in_place = self.first_batch(self.peers["h5py"].files, workload)
            self.assert_same("Reading in place", in_place, ours)
        for key, peer in self.peers.items():
            for settings in apart_from_workers(self.settings[key]):
                with contextlib.closing(peer.batches(workload, 2, device, settings)) as source:
                    theirs = {name: value.cpu() for name, value in next(source).items()}
                    self.assert_same(PEERS[key], theirs, ours)

    def check_replay(self) -> None:
        """Given our draws, every peer must give our batch. Dither is left out on both sides."""
        import libcollate  # only once main has put the package on the path

        options = self.workload.options_for(self.folder, dithers=False)
        options |= {"batch_size": REPLAYED, "device": self.arguments.device}
        with libcollate.Loader(self.folder, **options) as loader:
            batch = next(iter(loader))
            ours = {name: it.cpu().clone() for name, it in batch.items() if torch.is_tensor(it)}
        drawn = {name: ours.pop(name).tolist() for name in list(ours) if "." in name}
        indices = ours["record_index"].tolist()
        draws = [{name: each[row] for name, each in drawn.items()} for row in range(len(indices))]
        ours = {name: value for name, value in ours.items() if not name.startswith("record_")}
        for key, peer in self.peers.items():
            for settings in apart_from_workers(self.settings[key]):
                theirs = peer.replay(self.name, indices, draws, settings)
                self.assert_same(PEERS[key], theirs, ours)

    def check_baseline(self, bin: Path, ours: Record) -> None:
        """It takes part if it accepts the options and the dataset, and must then give our batch."""
        flags = ["--steps=1", "--batch-size=2", *self.flags]
        command = [str(bin / "collate-inspect"), "dump", str(self.for_baseline), *flags]
        probe = subprocess.run(command, capture_output=True, text=True)
        if probe.returncode:
            reason = probe.stderr.partition("\n")[0].replace(f"{self.folder.parent}/", "")
            self.baseline, self.notes["baseline_cannot"] = None, reason
            return
        theirs = self.first_batch(self.for_baseline, self.workload.same_as or self.name, bin)
        self.assert_same("The baseline", theirs, ours)

    def measure(self, peer: Peer, settings: Settings) -> float:
        device, seconds = self.arguments.device, self.arguments.seconds
        workers = max(settings["workers"], 1)
        source = peer.batches(self.name, self.batch_size, device, settings)
        with contextlib.closing(source):
            if not self.workload.computes:  # buffers and maps take a while to settle
                peers.rate(source, seconds / 3, 2 * workers, device)
            return peers.rate(source, seconds, 2 * workers, device, burst=workers)

    def peer_rate(self, key: str) -> float:
        """The first round tries all of a peer's settings, the second those that came close, and
        the others the best so far. A round's figure is its best."""
        peer, is_first = self.peers[key], key not in self.tried
        warm(peer.files)
        if is_first:
            self.tried[key] = [{"settings": each, "rates": []} for each in self.settings[key]]
        trials = [each for each in self.tried[key] if each["settings"] in self.settings[key]]
        for each in trials:
            each["rates"].append(self.measure(peer, each["settings"]))
        best: float = max(each["rates"][-1] for each in trials)
        trials.sort(key=lambda each: -sum(each["rates"]))
        close = [each for each in trials if each["rates"][-1] >= CONTENDER * best]
        self.settings[key] = [each["settings"] for each in (close if is_first else trials[:1])]
        return best

    def python_rates(self) -> Figures:
        import python_rows  # only once main has put the package on the path

        device, seconds, ram = self.arguments.device, self.arguments.seconds, self.peers["ram"]
        assert isinstance(ram, peers.Ram)
        loader = python_rows.loader_rate(self.folder, self.batch_size, device, seconds)
        rates = python_rows.collate_rates(ram.in_memory.records, self.batch_size, seconds / 3)
        return rates | {"python": loader}

    def on_device_rate(self) -> float:
        device, dataset = self.arguments.device, peers.PerRecord(self.peers["h5py"].files)
        source = peers.log_mel_on_device(dataset, self.batch_size, device)
        return peers.rate(source, self.arguments.seconds, 8, device)

    def own_rates(self) -> Figures:
        warm(self.folder)
        figures = {"defaults": self.rate(self.folder, *self.flags)}
        if self.baseline:
            warm(self.for_baseline)
            theirs = self.bench(self.for_baseline, *self.flags, bin=self.baseline)
            figures["baseline"] = theirs["records_per_second"]
        if self.workload.computes:
            figures["mmap"] = self.rate(self.folder, *self.flags, *MAPPED)
        else:
            mapped = self.bench(self.folder, *self.flags, *MAPPED)
            figures["mmap"] = mapped["records_per_second"]
            figures["limit"] = mapped["limit_records_per_second"]
            figures["fastest"] = self.rate(self.folder, *self.flags, *FASTEST)
            figures |= self.python_rates()
        if self.name == "logmel" and self.arguments.device != "cpu":
            resident = self.rate(self.folder, *self.flags, "--resident-bytes=all")
            figures |= {"resident": resident, "on_device": self.on_device_rate()}
        if self.corpus:
            figures |= {"samples": self.rate(self.folder)} | self.corpus.rates()
        return figures

    def one_round(self) -> Figures:
        for side in self.workload.sides:
            for each in self.folder.parent.glob(f"{side}*"):  # ours, and the peers' copies
                warm(each)
        figures = self.own_rates() | {key: self.peer_rate(key) for key in self.peers}
        if self.name in IN_PLACE:
            figures["in_place"] = self.rate(self.peers["h5py"].files)
        return figures

    def run(self) -> dict[str, Any]:
        print(f"measuring {self.name}", file=sys.stderr)
        start = time.perf_counter()
        ours = self.first_batch(self.folder, self.workload.same_as or self.name)
        if self.workload.recipe:
            self.check_replay()
        else:
            self.check_same_work(ours)
        if self.baseline:
            self.check_baseline(self.baseline, ours)
        rounds = [self.one_round() for _ in range(self.arguments.rounds)]
        if self.corpus:
            self.notes["bytes"] = self.corpus.bytes
        return self.notes | {
            "records_per_second": {
                key: statistics.median(each[key] for each in rounds) for key in rounds[0]
            },
            "rounds": rounds,
            "peer_settings": {key: left[0] for key, left in self.settings.items()},
            "peer_settings_tried": self.tried,
            "seconds_taken": time.perf_counter() - start,
        }
