"""`local predict` against the real gcloud, from process start to exit, and the time to `--help`."""

import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import small_model
from benchmarks.harness import Row
from benchmarks.processes import CLI, measure
from tests.support.gcloud import offline_variables


def rows() -> Iterator[Row]:
    seconds = [measure(*CLI, "--help").seconds for _ in range(7)]
    yield Row("--help / 0.3 s", [time / 0.3 for time in seconds], at_most=1, note=f"{statistics.median(seconds):.2f} s")
    if not shutil.which("gcloud"):
        sys.exit("gcloud is not installed, so local predict has no peer.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        instances = small_model.write_instances(folder / "instances.jsonl", 2)
        args = ["local", "predict", "--model-dir", small_model.export(folder), "--json-instances", instances]
        args += ["--framework=tensorflow", "--format=json"]
        offline = offline_variables(folder / "gcloud")
        pairs = [(measure(*CLI, *args), measure("gcloud", "ai-platform", *args, env=offline)) for _ in range(12)][1:]
    assert all(ours.stdout == peer.stdout for ours, peer in pairs)
    ours_s, peer_s = (statistics.median(run.seconds for run in side) for side in zip(*pairs, strict=True))
    ratios = [peer.seconds / ours.seconds for ours, peer in pairs]
    yield Row(
        "local predict, whole process / gcloud", ratios, at_least=7, note=f"{ours_s:.2f} s against {peer_s:.2f} s"
    )
    note = " against ".join(f"{run.peak_bytes >> 20} MiB" for run in pairs[0])
    yield Row("  its peak memory", [ours.peak_bytes / peer.peak_bytes for ours, peer in pairs], at_most=1, note=note)
