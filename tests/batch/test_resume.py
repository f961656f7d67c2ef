"""Interrupted jobs, and the safety of earlier results."""

import contextlib
import json
import os
import pty
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from estimator_export import ConfigError
from estimator_export._base.files import storage
from estimator_export.batch import in_process, job, output
from support import batches
from support.batches import MODELS, json_lines, png, positions, read, scores, write
from support.commands import CLI, run

COUNT = 500
HALVES = [{"half": number / 2} for number in range(COUNT) if number % 100]

# The job kills itself, since a signal from outside may come after it has finished.
KILLED_JOB = """
import math, signal, sys
from estimator_export.batch import in_process, job, output

model, inputs, out, last_record = sys.argv[1:]

def progress(tally, _):
    if tally.records >= int(last_record):
        signal.raise_signal(signal.SIGKILL)

in_process.CHECKPOINT_SECONDS = math.inf  # Only the first batch is stored, so resuming must drop what follows it.
in_process.run(job.plan(model, [inputs]), output.OutputFolder(out), progress=progress)
"""


ONE_IN_A_HUNDRED = "--max-error-rate=0.01"


def predict(*arguments, **options):
    """Every hundredth record of these jobs is bad."""
    return batches.predict(*arguments, ONE_IN_A_HUNDRED, **options)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def numbers(tmp_path):
    return write(tmp_path / "a.jsonl", json_lines(number if number % 100 else None for number in range(COUNT)))


def interrupt(model, path, out, after=200, **options):
    def progress(tally, _):
        if tally.records >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        in_process.run(
            job.plan(str(MODELS / model), [str(path)]), output.OutputFolder(str(out)), progress=progress, **options
        )


def assert_whole(out):
    assert read(out) == HALVES
    assert positions(out, "index") == [number + 1 for number in range(COUNT) if number % 100]
    assert positions(out, "errors") == list(range(1, COUNT, 100))
    assert not (out / output.WORK_FOLDER).exists()


@pytest.mark.parametrize("count", [1500, pytest.param(10_000, marks=pytest.mark.long)])
def test_corrupt_images_and_a_sigkill(tmp_path, out, count):
    names = [str(tmp_path / "in" / f"{number:05}.png") for number in range(count)]
    corrupt = set(range(37, count, 100))
    for number in range(count):
        damaged = [png(number)[:40], b"", b"<html>Not found</html>"][number % 3]
        write(tmp_path / "in" / f"{number:05}.png", damaged if number in corrupt else png(number))
    killed = run(sys.executable, "-c", KILLED_JOB, MODELS / "image_key", tmp_path / "in", out, count // 2, check=False)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    state = output.OutputFolder(str(out)).load()
    assert 0 < state.tally.records < count // 2
    assert (out / output.WORK_FOLDER / "00000.results").stat().st_size > state.sizes["results"]
    assert not list(out.glob("prediction.*"))

    resumed = run(*CLI, *batches.arguments("image_key", tmp_path / "in", out, "--resume", ONE_IN_A_HUNDRED))
    assert resumed.stdout.startswith(f"{count - len(corrupt):,} predicted, {len(corrupt)} failed.")
    good = [number for number in range(count) if number not in corrupt]
    assert [line["source"] for line in read(out, "errors")] == [names[number] for number in sorted(corrupt)]
    assert [line["source"] for line in read(out, "index")] == [names[number] for number in good]
    assert [(row["key"], row["scores"]) for row in read(out)] == [(names[number], scores(number)) for number in good]
    predict("image_key", tmp_path / "in", tmp_path / "unbroken")
    assert all(read(out, kind) == read(tmp_path / "unbroken", kind) for kind in job.KINDS)


@pytest.mark.parametrize("after", [1, 128, 192, 320, COUNT])
def test_a_job_of_several_shards_resumes_from_any_batch(numbers, out, monkeypatch, after):
    monkeypatch.setattr(in_process, "SHARD_RECORDS", 128)
    interrupt("signatures", numbers, out, after)
    assert not list(out.glob("prediction.*"))
    with max((out / output.WORK_FOLDER).glob("*.results")).open("ab") as torn:
        torn.write(b'{"hal')
    assert predict("signatures", numbers, out, "--resume").stdout.startswith("495 predicted, 5 failed.")
    assert_whole(out)
    assert sorted(path.name for path in out.glob("prediction.results*")) == [
        f"prediction.results-0000{number}-of-00004" for number in range(4)
    ]


def test_resuming_does_not_predict_finished_records_again(numbers, out, monkeypatch):
    monkeypatch.setattr(in_process, "CHECKPOINT_SECONDS", 0)
    interrupt("signatures", numbers, out, 384)
    seen = []
    plan = job.plan(str(MODELS / "signatures"), [str(numbers)])
    in_process.run(
        plan, output.OutputFolder(str(out)), resume=True, progress=lambda tally, _: seen.append(tally.records)
    )
    assert seen == [448, COUNT]


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_job_resumes_while_shards_are_getting_their_names(numbers, out, monkeypatch, renames):
    allowed = [storage.rename] * renames

    def rename(source, target):
        if not allowed:
            raise OSError("The disk is gone")
        allowed.pop()(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "rename", rename)
        predict("signatures", numbers, out, exit_code=1)
    predict("signatures", numbers, out, "--resume")
    assert_whole(out)


def test_resume_starts_a_new_job_and_leaves_a_finished_one(numbers, out):
    first = predict("signatures", numbers, out, "--resume")
    stamps = [path.stat().st_mtime_ns for path in sorted(out.glob("prediction.*"))]
    assert predict("signatures", numbers, out, "--resume").stdout == first.stdout
    assert [path.stat().st_mtime_ns for path in sorted(out.glob("prediction.*"))] == stamps
    batches.predict("signatures", numbers, out, "--resume", exit_code=1)
    assert_whole(out)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda here: write(here / "a.jsonl", (here / "a.jsonl").read_bytes().replace(b"1", b"2")), "input files"),
        (lambda here: write(here / "b.jsonl", b"1"), "input files"),
        (lambda here: shutil.copytree(here / "model/1", here / "model/2"), "model version"),
        (lambda here: write(here / "model/1/assets/words", b"new"), "model files"),
        (["--signature-name=double"], "signature name"),
        (["--batch-size=10"], "batch size"),
        (["--output-format=vertex"], "output format"),
        (["--skip-header"], "skip header"),
    ],
)
def test_resume_refuses_another_job(tmp_path, numbers, out, change, words):
    shutil.copytree(MODELS / "signatures", tmp_path / "model" / "1")
    interrupt(tmp_path / "model", numbers, out)
    before = (out / output.STATE_FILE).read_bytes()
    if callable(change):
        change(tmp_path)
    flags = [] if callable(change) else change
    done = predict(tmp_path / "model", tmp_path / "*.jsonl", out, "--resume", *flags, exit_code=1)
    assert f"has changed since it began: {words}." in done.stderr
    assert (out / output.STATE_FILE).read_bytes() == before


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        (output.STATE_FILE, b'{"format": 2}', "has format 2, and this release reads format 1"),
        (output.STATE_FILE, b'{"form', "is damaged"),
        (f"{output.WORK_FOLDER}/00000.results", b"", "missing or cut short"),
    ],
)
def test_resume_refuses_damaged_work(numbers, out, name, data, words):
    interrupt("signatures", numbers, out)
    write(out / name, data)
    assert words in predict("signatures", numbers, out, "--resume", exit_code=1).stderr
    predict("signatures", numbers, out, "--overwrite")
    assert_whole(out)


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize(
    ("kinds", "damage"),
    [
        (["results"], lambda data: data[:-3]),
        (["index"], lambda data: data.partition(b"\n")[2]),
        (["errors"], lambda data: b""),
        (["index", "results"], lambda data: data.partition(b"\n")[2]),
        (["results"], lambda data: data * 2),
        (["results"], lambda data: b"\0" * 4 + data[4:]),
    ],
)
def test_resume_refuses_damage_to_an_earlier_shard(numbers, out, monkeypatch, finished, kinds, damage):
    monkeypatch.setattr(in_process, "SHARD_RECORDS", 128)
    if finished:
        predict("signatures", numbers, out)
    else:
        interrupt("signatures", numbers, out, 320)
    for kind in kinds:
        path = out / (f"prediction.{kind}-00000-of-00004" if finished else f"{output.WORK_FOLDER}/00000.{kind}")
        path.write_bytes(damage(path.read_bytes()))
    assert "Start again with --overwrite" in predict("signatures", numbers, out, "--resume", exit_code=1).stderr
    assert bool(list(out.glob("prediction.*"))) == finished


def run_while(model, path, out, act):
    """Runs a job, and calls `act` once, after its first batch."""
    pending = [act]
    plan = job.plan(str(MODELS / model), [str(path)], batch_size=2)
    in_process.run(plan, output.OutputFolder(str(out)), progress=lambda *_: pending and pending.pop()())


def test_a_shard_that_is_cut_while_the_job_runs_is_not_published(numbers, out):
    with pytest.raises(ConfigError, match=r"00000\.results, which the job wrote"):
        run_while("signatures", numbers, out, lambda: write(out / output.WORK_FOLDER / "00000.results", b""))


@pytest.mark.parametrize(
    ("name", "data"), [("a.txt", b"new\n" * 20), ("a.txt", b""), ("b.txt", b"new\n"), ("c.png", b"new")]
)
def test_an_input_that_changes_stops_the_job(tmp_path, out, name, data):
    for path in ("a.txt", "b.txt", "c.png"):
        os.utime(write(tmp_path / "in" / path, b"old\n" * 20), (1, 1))
    with pytest.raises(ConfigError, match=f"{name} has changed since the job began"):
        run_while("strings", tmp_path / "in" / "*", out, lambda: write(tmp_path / "in" / name, data))
    assert not list(out.glob("prediction.*"))


def test_no_row_of_a_changed_input_survives_when_the_old_one_is_put_back(tmp_path, out, monkeypatch):
    monkeypatch.setattr(in_process, "CHECKPOINT_SECONDS", 0)
    old, new = (word * 5000 + b"\n" for word in (b"o", b"n"))
    path = write(tmp_path / "a.txt", old * 100)
    os.utime(path, (1, 1))
    with pytest.raises(ConfigError, match="has changed"):
        run_while("strings", path, out, lambda: write(path, new * 100))
    os.utime(write(path, old * 100), (1, 1))
    predict("strings", path, out, "--resume", "--batch-size=2")
    assert [row["echo"] for row in read(out)] == ["o" * 5000] * 100


def test_resume_refuses_other_records_behind_the_same_size_and_time(numbers, out):
    os.utime(numbers, (1, 1))
    interrupt("signatures", numbers, out)
    os.utime(write(numbers, numbers.read_bytes().replace(b"null", b"    ", 1)), (1, 1))
    assert "no longer gives the same records" in predict("signatures", numbers, out, "--resume", exit_code=1).stderr


def test_a_write_that_fails_names_the_folder_and_the_job_resumes(numbers, out):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    full = run(*CLI, *batches.arguments("signatures", numbers, out), check=False, preexec_fn=limit_file_size)
    assert full.returncode == 1
    assert f"writes to {out} stopped: File too large. When that is put right, finish it with --resume" in full.stderr
    predict("signatures", numbers, out, "--resume")
    assert_whole(out)


def test_a_state_of_format_1_is_read(out):
    tally = {"results": 3, "failed": 1, "cut_short": 0, "first_failure": "a"}
    stored = {"identity": {}, "stage": "predicting", "shards": ["00000"], "sizes": {"index": 9}, "records_in_shard": 4}
    write(out / ".batch-state.json", json.dumps({"format": 1, "tally": tally, **stored}).encode())
    assert output.OutputFolder(str(out)).load() == output.State(
        {}, "predicting", job.Tally(3, 1, 0, "a"), *list(stored.values())[2:]
    )


def test_earlier_work_is_replaced_only_when_asked_and_only_by_a_whole_job(numbers, out):
    old = write(out / "prediction.results-00001-of-00002", b"{}\n")
    notes = write(out / "notes.txt", b"mine")
    for flags in ([], ["--resume"]):
        assert "already holds results" in predict("signatures", numbers, out, *flags, exit_code=1).stderr
    interrupt("signatures", numbers, out, overwrite=True)
    assert old.exists()
    assert "To finish it, add --resume" in predict("signatures", numbers, out, exit_code=1).stderr
    predict("signatures", numbers, out, "--resume")
    assert_whole(out)
    assert notes.exists()


def test_a_second_run_is_told_which_flag_will_work(numbers, out):
    def refusal(*flags):
        return predict("signatures", numbers, out, *flags, exit_code=1).stderr

    interrupt("signatures", numbers, out)
    assert "To finish it, undo what has changed (batch size) and add --resume" in refusal("--batch-size=9")
    assert "--overwrite in place of --resume" in refusal("--batch-size=9", "--resume")
    predict("signatures", numbers, out, "--resume")
    assert "of this same job, which finished. To replace them, add --overwrite" in refusal()
    assert "differs in: batch size. To replace them, add --overwrite" in refusal("--batch-size=9")
    (out / output.STATE_FILE).unlink()
    assert "--overwrite in place of --resume" in refusal("--resume")
    assert_whole(out)


@pytest.mark.parametrize(("inputs", "folder"), [("in", "in/out"), ("in/*", "in/../in")])
def test_a_second_run_does_not_read_the_output_of_the_first(tmp_path, inputs, folder):
    write(tmp_path / "in" / "part-0", b"a")
    out = tmp_path / folder
    for flag in ("--overwrite", "--overwrite", "--resume"):
        predict("strings", tmp_path / inputs, out, "--data-format=lines", flag)
        assert [row["echo"] for row in read(out)] == ["a"]
    predict("strings", out / "prediction.results-*", out, "--data-format=lines", "--overwrite")
    assert [json.loads(row["echo"])["echo"] for row in read(out)] == ["a"]


def test_two_jobs_cannot_share_a_folder(numbers, out):
    plan = job.plan(str(MODELS / "signatures"), [str(numbers)])

    def second_job(*_):
        with pytest.raises(ConfigError, match="Another job is writing"):
            in_process.run(plan, output.OutputFolder(str(out)), overwrite=True)

    in_process.run(plan, output.OutputFolder(str(out)), progress=second_job)
    assert_whole(out)


def read_until_closed(terminal):
    """All that is written to a terminal. It holds only a few redraws of a bar, so it is read while they come."""
    shown = b""
    with contextlib.suppress(OSError):  # Linux ends a terminal with an error.
        while chunk := os.read(terminal, 4096):
            shown += chunk
    os.close(terminal)
    return shown.decode(errors="replace")


def test_a_terminal_gets_a_progress_bar_and_nothing_needs_beam_or_tensorflows_python(numbers, out):
    program = """
import sys
sys.modules["apache_beam"] = None
import estimator_export as ee
from estimator_export.cli.main import root
root(sys.argv[1:], standalone_mode=False)
assert ee.decode_prediction_log(b"\\n\\x0d\\n\\x01y\\x12\\x08\\x08\\x01*\\x04\\0\\0\\0@") == [{"y": 2.0}]
assert "tensorflow" not in sys.modules
for needs_beam in (lambda: ee.batch.Predict, lambda: root([*sys.argv[1:], "--runner=direct"], standalone_mode=False)):
    try:
        needs_beam()
    except Exception as error:
        print(error)
"""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", program, *batches.arguments("signatures", numbers, out, ONE_IN_A_HUNDRED)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as child:
        os.close(theirs)
        shown = read_until_closed(ours)
        printed = child.stdout.read()
    assert child.returncode == 0, shown
    assert "100%" in shown
    assert printed.count(b"safe_install beam") == 2
    assert_whole(out)
