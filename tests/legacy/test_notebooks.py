"""`run` on notebooks. Most import only `tensorflow_estimator`'s tables, which need no TensorFlow."""

import json
import sys

import pytest

from support import warm
from support.commands import CLI, first_on_python_path, run

PROBE = "import sys; print('child', 'tensorflow.contrib' in sys.modules, sys.prefix, getattr(sys, 'customized', 0))"


def write(path, *sources, tags=None):
    """A notebook that starts with a text cell, so that its first code cell is number 2."""
    cells = [{"cell_type": "markdown", "source": "# Title"}]
    for source in sources:
        metadata = {"tags": (tags or {}).get(source, [])}
        cells.append({"cell_type": "code", "metadata": metadata, "source": source.splitlines(True)})
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"cells": cells, "nbformat": 4}), encoding="utf-8-sig")
    return path


def test_cells_run_in_order_and_every_python_that_they_start_has_the_old_api(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = 1")
    write(
        tmp_path / "course" / "a.IPYNB",
        "import subprocess, sys\nprint(__name__, sys.argv)\nname = 'task'\n%tensorflow_version 1.x",
        f"%%writefile task.py\n{PROBE}",
        "!rm missing\n!false || true\n!yes | head -0\n!ls | grep -q absent | cat\n!python -m {name}",
        "%bash\r\nPYTHONPATH=$PYTHONPATH:. python3 task.py\r\n",
        "subprocess.run([sys.executable, '-mtask']);",
        "1 / 0",
        "print('skipped')",
        "6 * 7",
        "exit()",
        "print('too late')",
        tags={"1 / 0": ["raises-exception"], "print('skipped')": ["skip-execution"]},
    )
    done = run(*CLI, "run", "--tf1", "course/a.IPYNB", "--rate", cwd=tmp_path, env=first_on_python_path(tmp_path))
    children = [f"child True {sys.prefix} 1"] * 3
    assert done.stdout.splitlines() == ["__main__ ['a.IPYNB', '--rate']", "Writing task.py", *children, "Out[9]: 42"]
    assert "cell 10 asked to exit" in done.stderr
    assert (tmp_path / "course" / "task.py").exists()


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("x = 1\n1 / 0", "ZeroDivisionError"),
        ("!python -c 'raise SystemExit(3)'", "CalledProcessError"),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                ("print 'two'", "SyntaxError"),
                ("%%capture\n1 / 0", "ZeroDivisionError"),
                ("%%bash\nexit 3", "CalledProcessError"),
                ("%tensorflow_version 1.x", "UsageError"),
                ("raise SystemExit(3)", "SystemExit"),
            ]
        ),
    ],
)
def test_a_failing_cell_ends_the_run(tmp_path, source, kind):
    write(tmp_path / "a.ipynb", "print('before')", source, "print('after')")
    done = run(*CLI, "run", "a.ipynb", cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout) == (1, "before\n")
    assert done.stderr.splitlines()[-1] == f"a.ipynb: cell 3 failed with {kind}. It starts: {source.splitlines()[0]}"


def test_no_failed_program_passes_unseen(tmp_path):
    """Each cell is run on its own in one process, since a failure ends a run."""
    lines = [
        '!python fail.py --hparams "a=1;b=2"',
        "out = !python fail.py",
        "!python fail.py | tee log",
        "!python fail.py; echo later",
        "!python fail.py && echo later",
        "!(python fail.py; true)",
        "%%bash\npython fail.py\necho later",
        "%%bash\npython fail.py 2>&1 | cat\necho later",
        "!estimator-export no-such-command",
    ]
    (tmp_path / "fail.py").write_text("raise SystemExit(3)")
    loop = (
        "shell, passed = get_ipython(), []\n"
        f"for line in {lines!r}:\n"
        "    if shell.run_cell(line).success:\n"
        "        passed.append(line)\n"
        "shell.failure = None\n"
        "print('passed', passed)"
    )
    done = run(*CLI, "run", write(tmp_path / "a.ipynb", loop))
    assert done.stdout.splitlines()[-1] == "passed []"


def test_after_another_failed_command_the_run_goes_on_and_exits_1(tmp_path):
    main = "from absl import app\napp.run(lambda argv: None)"
    notebook = write(tmp_path / "a.ipynb", "!cp missing here; true", main, "out = !echo after\nprint(out)")
    done = run(*CLI, "run", notebook, check=False)
    assert (done.returncode, done.stdout) == (1, "['after']\n")
    assert "cell 2: `cp missing here` ended with exit code 1" in done.stderr
    assert run(*CLI, "run", "--allow-failed-commands", notebook).stdout == "['after']\n"


def test_a_missing_extra_gives_its_command(tmp_path):
    (tmp_path / "IPython.py").write_text("raise ModuleNotFoundError(name='IPython')")
    done = run(*CLI, "run", write(tmp_path / "a.ipynb"), env=first_on_python_path(tmp_path), check=False)
    assert done.returncode == 1
    assert done.stderr.endswith("safe_install notebook\n")


@pytest.mark.long
def test_a_notebook_and_its_trainer_use_estimators(tmp_path):
    trainer = (
        "import tensorflow as tf\n"
        "model = tf.estimator.LinearRegressor([tf.feature_column.numeric_column('x')], 'run')\n"
        "model.train(lambda: ({'x': tf.random_uniform([2, 1])}, tf.ones([2, 1])), steps=2)\n"
    )
    write(
        tmp_path / "a.ipynb",
        f"%%writefile task.py\n{trainer}",
        "!python -m task",
        f"{trainer}print(model.get_variable_value('global_step'))",
    )
    assert warm.run_command("--tf1", "a.ipynb", cwd=tmp_path).stdout.splitlines()[-1] == "4"
