import ast
import json

import pytest

from estimator_export.errors import ConfigError
from estimator_export.legacy.checking import check, uses
from support import warm
from support.commands import CLI, run

MODEL = """\
import tensorflow as tf
from tensorflow.contrib import lookup, quantize
from tensorflow.python.estimator.canned import kmeans
open("ran", "w")
tf.estimator.DNNClassifier, tf.keras.layers.Dense, tf.compat.v1.placeholder, tf.data.Dataset.range
tf.placeholder(tf.float32)
tf.estimator.BoostedTreesClassifier
quantize.create_eval_graph
"""


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]})


@pytest.mark.parametrize(
    "source", ["if a: pass\n" + "elif a: pass\n" * 800 + "else: tf.deep", "tf.deep" + " + a" * 800], ids=["elif", "sum"]
)
def test_a_long_chain_is_read_to_its_end(source):
    found = uses.find([ast.parse(f"import tensorflow as tf\n{source}")])
    assert [path for _, _, path in found] == ["tensorflow", "tensorflow.deep"]


def test_findings_come_with_file_and_line_and_nothing_is_run(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "saved.PY").write_bytes(b"\xef\xbb\xbf" + MODEL.replace("\n", "\r\n").encode())
    (tmp_path / "two.py").write_text("import tensorflow as tf\nprint tf.contrib.gan\n")
    (tmp_path / "broken.ipynb").write_text("{")
    (tmp_path / "nb.ipynb").write_text(
        notebook(
            "!pip list \\\n  -v\nimport tensorflow as tf", "%%bash\ntf.no", "%time 1\nx = (1\n  % 2)\ntf.Session()"
        )
    )
    done = warm.run_command("--check", ".", cwd=tmp_path, check=False)
    model = [
        "2: tf.contrib.lookup is a TensorFlow 1.x name, which needs --tf1.",
        "2: tf.contrib.quantize is not provided by estimator-export. Use tensorflow-model-optimization",
        "3: tensorflow.python.estimator.canned.kmeans is not provided by estimator-export. Use scikit-learn",
        "6: tf.placeholder is a TensorFlow 1.x name",
        "7: tf.estimator.BoostedTreesClassifier: estimator-export does not provide",
        "8: tf.contrib.quantize.create_eval_graph: tf.contrib.quantize is not provided",
    ]
    expected = [
        "broken.ipynb: not checked: it is not a notebook",
        *(f"model.py:{line}" for line in model),
        "nb.ipynb:cell 3:4: tf.Session is a TensorFlow 1.x name",
        *(f"saved.PY:{line}" for line in model),
        "two.py:2: not Python 3: ",
        "two.py:2: tf.contrib.gan is not provided",
    ]
    assert [line[: len(start)] for line, start in zip(done.stdout.splitlines(), expected, strict=True)] == expected
    assert done.returncode == 1
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "cell",
    [
        'print("%s"\n  %tf.a)',
        '"""\n!text """; tf.a',
        "\n%time x = tf.a",
        "\nx, y = %time tf.a",
        "tf.b?\ntf.a",
        "x, y = !ls\ntf.a",
    ],
)
def test_the_python_in_a_cell_is_told_from_ipythons_lines(cell):
    trees = [ast.parse(source) for source in ("import tensorflow as tf", check._as_python(cell))]
    assert uses.find(trees)[1:] == [(1, 2, "tensorflow.a")]


def test_sound_code_raises_no_alarm(tmp_path):
    (tmp_path / "a.py").write_text("import tensorflow.compat.v1 as tf\ntf.app.Nothing\ntf.app.flags\n")
    (tmp_path / "b.ipynb").write_text(
        notebook(
            "%%writefile a.yaml\na: [b\n",
            "%bash\nls -l $HOME\n",
            "#@title Set up\n%%bash\nls -l $HOME",
            "pip install pandas",
            "  import tensorflow as tf\n  if tf.__version__ >= '2.0':\n    tf = tf.compat.v1\n  else:\n    tf.no",
            "%writefile task.py\nimport tensorflow as tf\ntf.Session",
            "%%time\ntf.Session",
        )
    )
    done = warm.run_command("--check", ".", cwd=tmp_path, check=False)
    assert [line.partition(": ")[0] for line in done.stdout.splitlines()] == ["a.py:2", "b.ipynb:cell 6:3"]


@pytest.mark.parametrize(
    ("guard", "branches"),
    [
        ("tf.__version__ >= '2.0'", "a"),
        ("tf.__version__.startswith('1.')", "b"),
        ("int(tf.__version__.split('.')[0]) < 2 or 'PAI' in tf.__version__", "b"),
        ("not tf.__version__[:2] == '1.'", "a"),
        ("version.parse(tf.__version__) > version.parse('2.3')", "a"),
        ("tf.__version__ >= '2' and wanted", "ab"),
        ("wanted", "ab"),
    ],
)
def test_a_branch_that_the_version_rules_out_is_not_read(guard, branches):
    for code in (f"if {guard}:\n tf.a\n tf = tf.v1\nelse: tf.b", f"tf.a if {guard} else tf.b"):
        found = uses.find([ast.parse(f"import tensorflow as tf\n{code}")], {"tensorflow.__version__": "2.22.1"}.get)
        names = [path.removeprefix("tensorflow.") for _, _, path in found]
        assert "".join(name for name in names if name in ("a", "b")) == branches


@pytest.mark.long
def test_a_program_that_will_resolve_passes(tmp_path):
    (tmp_path / "a.py").write_text(
        "import tensorflow as tf\nfrom tensorflow.python.keras import models\n"
        "tf.placeholder, tf.contrib.tpu.TPUEstimator, tf.layers.dense, models.Sequential, tf.app.flags.FLAGS.rate"
    )
    done = run(*CLI, "run", "--tf1", "--check", tmp_path)
    assert done.stdout == ""
    assert done.stderr.endswith("Files checked: 1. Findings: 0.\n")


def test_environments_and_hidden_folders_are_left_out(tmp_path):
    for name in ("env/pyvenv.cfg", "env/a.py", ".git/a.py", "lib/site-packages/a.py", "notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with pytest.raises(ConfigError, match="no .py or .ipynb file"):
        check.source_files([str(tmp_path)])
    assert check.source_files([str(tmp_path / "notes.txt")]) == [tmp_path / "notes.txt"]


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("import tensorflow.compat.v1 as t; t.a.b().c", ["compat.v1", "compat.v1.a.b"]),
        ("import tensorflow.a; tensorflow.b", ["a", "b"]),
        ("from tensorflow import a as b; c = b.c; c.d", ["a", "a.c", "a.c.d"]),
        ("from tensorflow import a\ndef f(a): a.b\ndef g():\n a = 1\n a.c\ndef h(): a.d", ["a", "a.d"]),
        ("def f(): a.b\nfrom tensorflow import a", ["a.b", "a"]),
        ("try: import tensorflow.a as t\nexcept: import tensorflow.b as t\nt.c", ["a", "b", "a.c"]),
        ("from tensorflow import a; a.b = 1; 'a.c'  # a.d", ["a"]),
        ("from .tensorflow import a; import tensorflow_hub as b; a.b, b.c", []),
    ],
)
def test_names_are_followed_through_aliases_and_scopes(source, found):
    assert [path.removeprefix("tensorflow.") for _, _, path in uses.find([ast.parse(source)])] == found
