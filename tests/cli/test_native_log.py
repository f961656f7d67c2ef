"""What reaches a real process's stderr from TensorFlow's C++ side."""

import os
import signal
import subprocess
import sys

import pytest

from support.commands import CLI, run
from support.paths import DATA

PREDICT = ["local", "predict", "--model-dir", DATA / "gcloud" / "models" / "vocab", "--json-instances", "-"]
FILTERED = "import os; from estimator_export.cli import native_log\nwith native_log.filtered()"
NOTICE = "oneDNN custom operations are on"
ONEDNN = {"TF_ENABLE_ONEDNN_OPTS": "1", "TF_CPP_MIN_LOG_LEVEL": "0"}


def predict(folder, *flags, module="", **options):
    (folder / "first.py").write_text(module)
    return run(*CLI, *PREDICT, "--import=first", *flags, input='"dog"', env=ONEDNN, cwd=folder, **options)


@pytest.mark.parametrize("module", ["", "import tensorflow"])
def test_the_notice_about_onednn_is_dropped_however_tensorflow_is_loaded(tmp_path, module):
    done = predict(tmp_path, module=module)
    assert (done.stdout, done.stderr) == ("ID\n1\n", "")


def test_debug_shows_it(tmp_path):
    assert NOTICE in predict(tmp_path, "--verbosity=debug").stderr


def test_other_native_output_comes_through_unchanged(tmp_path):
    text = "naïve\nI0101 00:00:00.000000 1 train.py:1] theirs\nquoting E0000 00:00:1.0 1 a.cc:1] this\n"
    assert predict(tmp_path, module=f"import os; os.write(2, {text.encode()!r})").stderr == text


def test_the_reason_for_an_abort_is_kept(tmp_path):
    reason = "F0000 00:00:1.000000 1 cpu_feature_guard.cc:1] This machine lacks AVX."
    done = predict(tmp_path, module=f"import os; os.write(2, {reason.encode()!r}); os.abort()", check=False)
    assert (done.returncode, done.stderr) == (-signal.SIGABRT, reason)


def test_a_log_handler_made_during_the_command_works_after_it(tmp_path):
    module = "import atexit, logging; logging.basicConfig(); atexit.register(logging.error, 'late')"
    assert predict(tmp_path, module=module).stderr == "ERROR:root:late\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_closed_stderr_is_no_obstacle():
    assert run("sh", "-c", '"$@" 2>&-', "sh", *CLI, *PREDICT, input='"dog"').stdout == "ID\n1\n"


def test_the_filter_is_gone_once_the_library_has_opened(tmp_path):
    error = "E0000 00:00:1.000000 1 op_kernel.cc:1] The disk is failing.\n"
    module = f"import tensorflow, os, psutil; assert not psutil.Process().children(); os.write(2, {error.encode()!r})"
    assert predict(tmp_path, module=module).stderr == error


def test_an_abort_while_the_library_opens_keeps_its_reason():
    reason = b"F0000 00:00:1.000000 1 cpu_feature_guard.cc:1] This machine lacks AVX.\n"
    done = run(sys.executable, "-c", f"{FILTERED}: os.write(2, {reason!r}); os.abort()", check=False)
    assert done.stderr == reason.decode()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pipe that does not block")
def test_nothing_is_lost_when_stderr_is_full_for_a_while():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    filling = os.write(writer, bytes(2**20))
    line = b"x" * 9999 + b"\n"
    program = f"{FILTERED}: os.write(2, {line!r} * 3)"
    subprocess.run([sys.executable, "-c", program], stderr=writer, check=True)
    os.close(writer)
    with os.fdopen(reader, "rb") as stream:
        assert stream.read() == bytes(filling) + line * 3
