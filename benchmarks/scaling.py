"""Ten times the data takes no more than ten times as long, in the same memory, and repeated work leaks nothing."""

import gc
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks import harness, small_model
from benchmarks.harness import Row
from benchmarks.processes import CLI, Run, measure

ROUNDS = 2


def _growth(work: str, pairs: list[tuple[Run, Run]], seconds: list[tuple[float, float]]) -> Iterator[Row]:
    note = f"{seconds[0][0]:.1f} s, then {seconds[0][1]:.1f} s"
    yield Row(
        f"{work}: time for ten times the data", [large / small for small, large in seconds], at_most=11, note=note
    )
    note = ", then ".join(f"{run.peak_bytes >> 20} MiB" for run in pairs[0])
    yield Row(
        "  its peak memory", [large.peak_bytes / small.peak_bytes for small, large in pairs], at_most=1.1, note=note
    )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = [*CLI, "local", "predict", "--model-dir", small_model.export(folder), "--json-instances"]
        files = [small_model.write_instances(folder / f"{count}.jsonl", count) for count in (10_000, 100_000)]
        pairs = [(measure(*command, files[0]), measure(*command, files[1])) for _ in range(ROUNDS)]
        assert pairs[0][1].stdout.count(b"\n") == 100_001
        yield from _growth("local predict", pairs, [(small.seconds, large.seconds) for small, large in pairs])
        for method in ("evaluate", "predict"):
            command = [sys.executable, "-m", __name__, folder / "model", method]
            pairs = [(measure(*command, 300), measure(*command, 3000)) for _ in range(ROUNDS)]
            yield from _growth(
                f"Estimator.{method}", pairs, [(json.loads(a.stdout), json.loads(b.stdout)) for a, b in pairs]
            )
        yield _leak(folder)


def _leak(folder: Path) -> Row:
    estimator, sizes = small_model.estimator(folder / "model"), []
    for _ in range(60):
        estimator.evaluate(lambda: small_model.input_fn(2))
        estimator.export_saved_model(folder / "export", small_model.SERVING_INPUT_FN)
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss)
    note = f"{sizes[9] >> 20} MiB, then {sizes[-1] >> 20} MiB"
    return Row("Memory after 50 more rounds of evaluate and export", [sizes[-1] / sizes[9]], at_most=1.05, note=note)


def _time_one(model_dir: str, method: str, batches: str) -> float:
    def work() -> object:
        result = getattr(small_model.estimator(Path(model_dir)), method)(lambda: small_model.input_fn(int(batches)))
        return sum(1 for _ in result)

    return harness.seconds(work)


if __name__ == "__main__":
    print(_time_one(*sys.argv[1:]))
