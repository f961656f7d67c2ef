"""`run` against `python` itself, on programs that do not import TensorFlow."""

import os
import sys
import zipapp

import pytest

from support.commands import CLI, first_on_python_path, invoke, run

REPORT = """\
import atexit, pickle, sys
class Thing: pass
print(__name__, __file__, __package__, __spec__ and __spec__.name, sys.argv, sys.path, sorted(globals()))
print("tensorflow" in sys.modules, sys.stdin.read())
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Thing()))), sys.argv))
"""


def both(*argv, **options):
    """What `python` and `run` each do with the same arguments."""
    runs = [run(*start, *argv, check=False, input="typed", **options) for start in ([sys.executable], [*CLI, "run"])]
    return [(done.returncode, done.stdout, done.stderr) for done in runs]


@pytest.mark.parametrize("start", [["app/task.py"], ["-m", "app.task"], ["-mapp"], ["app"], ["app.pyz"]], ids=" ".join)
def test_a_program_sees_what_it_would_under_python(tmp_path, start):
    (tmp_path / "app").mkdir()
    for name in ("task.py", "__main__.py"):
        (tmp_path / "app" / name).write_text(REPORT)
    zipapp.create_archive(tmp_path / "app")
    python, ours = both(*start, "--tf1", "--help", "-m", "x", "--", "--verbosity", "INFO", "é $a", cwd=tmp_path)
    assert python[0] == 0
    assert ours == python


@pytest.mark.parametrize(
    "source",
    [
        b"raise SystemExit(7)",
        b"raise SystemExit('a message')",
        b"open('absent')",
        b"raise EOFError",
        b"import estimator_export as ee\nraise ee.ConfigError('ours')",
        b"try:\n    import helper\nexcept ZeroDivisionError as error:\n    raise ValueError from error",
        b"import sys\nsys.excepthook = lambda kind, *_: print(kind)\n1 / 0",
        b"print 'two'",
        b"\xef\xbb\xbfprint('\xc3\xa9')\r\n\r\n1 / 0\r\n",
        b"# coding: latin-1\nprint('\xe9')",
    ],
)
def test_a_program_ends_as_it_would_under_python(tmp_path, source):
    (tmp_path / "helper.py").write_text("1 / 0\n")
    (tmp_path / "main.py").write_bytes(source)
    python, ours = both(tmp_path / "main.py")
    assert ours == python


def test_a_missing_module_is_reported_as_python_does(tmp_path):
    python, ours = both("-m", "absent.task", cwd=tmp_path)
    assert ours == python
    assert ours[0] == 1


def test_an_interrupt_gives_the_shells_usual_code(tmp_path):
    (tmp_path / "main.py").write_text("raise KeyboardInterrupt")
    done = run(*CLI, "run", tmp_path / "main.py", check=False)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (130, "KeyboardInterrupt")


def test_a_spawned_process_is_set_up_like_its_parent(tmp_path):
    (tmp_path / "main.py").write_text(
        "import importlib.util, multiprocessing, sys\n"
        "print(__name__, 'tensorflow.contrib' in sys.modules, flush=True)\n"
        "if __name__ == '__main__':\n"
        "    multiprocessing.get_context('spawn').Process(target=int).start()\n"
    )
    assert run(*CLI, "run", "--tf1", tmp_path / "main.py").stdout == "__main__ True\n__mp_main__ True\n"


@pytest.mark.parametrize(
    "script",
    [
        "#!/another/environment/python3\nimport library\n",
        "#!/bin/sh\n'''exec' '/a b/python' \"$0\" \"$@\"\n' '''\nimport library\n",
        '#!/bin/sh\nexec python -m library "$@"\n',
    ],
    ids=["python", "pip's form for a long path", "shell"],
)
def test_a_command_is_found_on_the_path(tmp_path, script):
    for folder in ("bin", "tool"):  # A library's checkout has a folder with the command's name.
        (tmp_path / folder).mkdir()
    (tmp_path / "bin" / "tool").write_text(script)
    (tmp_path / "bin" / "tool").chmod(0o755)
    (tmp_path / "library.py").write_text(
        "import sys\nfrom estimator_export.legacy.imports import who_gets_tf1\n"
        "print(sys.argv[1:], 'tensorflow.contrib' in sys.modules, who_gets_tf1.PROGRAM_PACKAGES)\nsys.exit(3)"
    )
    variables = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}", **first_on_python_path(tmp_path)}
    done = run(*CLI, "run", "--tf1", "tool", "--help", "a b", cwd=tmp_path, env=variables, check=False)
    assert (done.stdout, done.returncode) == ("['--help', 'a b'] True {'library'}\n", 3), done.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "Missing argument"),
        (["absent.py"], "There is no file or folder 'absent.py'"),
        (["--check", ".", "absent"], "There is no file or folder 'absent'"),
        (["--tf1-for", "a", "x.py"], "need --tf1"),
        (["--tf1", "--tf2-for", "tf-slim", "x.py"], "as it is imported"),
        (["--tf1", "--tf1-for", "a", "--tf2-for", "a", "-m", "x"], "both"),
        (["--check", "-m", "trainer"], "--check takes files or folders"),
    ],
)
def test_wrong_usage_exits_2(args, message):
    result = invoke("run", *args)
    assert result.exit_code == 2
    assert message in result.stderr
