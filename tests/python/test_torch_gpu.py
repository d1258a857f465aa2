"""The hand-over to real PyTorch on a real GPU.

It uses unittest alone, since bench/gpu-bundle runs it on machines that have no pytest.
"""

import tempfile
import unittest

import numpy as np
import torch

import libcollate

BUSY_CYCLES = 20_000_000  # about 10 ms, in which the loader makes many of these batches


@unittest.skipUnless(torch.cuda.is_available(), "PyTorch sees no GPU")
class HandOver(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = folder.name
        random = np.random.default_rng(0)
        self.records = [
            {"audio": random.integers(-9999, 9999, length, "int16"), "label": int(length)}
            for length in random.integers(1, 50_000, 160)
        ]
        libcollate.write(self.records, self.folder, sample_rate=16000)
        self.wanted = list(self.loader("cpu"))

    def loader(self, device="cuda"):
        return libcollate.Loader(self.folder, batch_size=4, prefetch=2, device=device)

    def assert_audio_is_right(self, tensors):
        torch.cuda.synchronize()
        for got, wanted in zip(tensors, self.wanted, strict=True):
            self.assertTrue(got.is_cuda)
            self.assertTrue(torch.equal(got.cpu(), wanted["audio"]))

    @staticmethod
    def copy_late(tensor):
        torch.cuda._sleep(BUSY_CYCLES)
        return tensor.clone()

    def test_late_work_on_the_default_stream(self):
        self.assert_audio_is_right([self.copy_late(batch["audio"]) for batch in self.loader()])

    def test_late_work_on_the_current_stream(self):
        with torch.cuda.stream(torch.cuda.Stream()):
            copies = [self.copy_late(batch["audio"]) for batch in self.loader()]
        self.assert_audio_is_right(copies)

    def test_late_work_on_a_recorded_stream(self):
        side, copies = torch.cuda.Stream(), []
        for batch in self.loader():
            batch.record_stream(side)
            with torch.cuda.stream(side):
                copies.append(self.copy_late(batch["audio"]))
        self.assert_audio_is_right(copies)

    def test_a_batch_that_ddp_has_rebuilt_keeps_its_streams_and_host_copies(self):
        side, copies = torch.cuda.Stream(), []
        for given in self.loader():
            (batch,) = torch.distributed.utils._recursive_to(given, given["audio"].device, False)
            batch["doubled"] = 2 * batch["audio"]
            batch.record_stream(side)
            self.assertEqual(batch.host["label"].tolist(), given.host["label"].tolist())
            with torch.cuda.stream(side):
                copies.append(self.copy_late(batch["audio"]))
        self.assert_audio_is_right(copies)

    def test_kept_tensors_outlive_the_loader(self):
        with self.loader() as loader:
            kept = [batch["audio"] for batch in loader]
            list(loader)
        self.assert_audio_is_right(kept)

    def test_host_copies_match_the_device(self):
        for batch in self.loader():
            for name in ("audio_lengths", "label"):
                self.assertTrue(batch[name].is_cuda and batch.host[name].is_cpu)
                self.assertEqual(batch.host[name].tolist(), batch[name].tolist())

    def test_a_copy_on_the_cpu_lets_go_of_the_gpu(self):
        loader = libcollate.Loader(self.folder, batch_size=4, device="cuda", pool_bytes=0)
        kept = [batch.to("cpu") for batch in loader]
        self.assert_audio_is_right([batch["audio"].cuda() for batch in kept])

    def test_a_tensor_can_be_dropped_while_a_graph_is_captured(self):
        total = torch.zeros(1, device="cuda")
        total += 1  # loads the kernel before the capture
        stream, graph, copies = torch.cuda.Stream(), torch.cuda.CUDAGraph(), []
        with torch.cuda.stream(stream):
            batches = iter(self.loader())
            batch = next(batches)
            copies.append(batch["audio"].clone())
            with torch.cuda.graph(graph, stream=stream):
                total += 1
                del batch
            graph.replay()
            copies += [self.copy_late(batch["audio"]) for batch in batches]
        self.assert_audio_is_right(copies)
        self.assertEqual(total.item(), 2)

    def test_a_collator_delivers_to_the_gpu(self):
        collate = libcollate.Collator(device="cuda")
        groups = [[self.records[i] for i in batch["record_index"]] for batch in self.wanted]
        self.assert_audio_is_right([self.copy_late(collate(group)["audio"]) for group in groups])


if __name__ == "__main__":
    if not torch.cuda.is_available():  # or skipping every test would look like a pass
        raise SystemExit("PyTorch sees no GPU")
    unittest.main(verbosity=2)
