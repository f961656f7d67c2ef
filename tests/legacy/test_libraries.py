"""What `run` says about the libraries that a program imports, and how its guess about them is overridden."""

from support import warm


def write(folder, **modules):
    folder.mkdir(exist_ok=True)
    for name, source in modules.items():
        (folder / f"{name}.py").write_text(source)


def test_refusals_that_were_swallowed_follow_the_traceback(tmp_path):
    write(
        tmp_path,
        other="import importlib\ntry: importlib.import_module('tensorflow.contrib.cloud')\nexcept ImportError: pass",
        library="try:\n    from tensorflow.contrib import tensor_forest as trees\nexcept ImportError:\n    pass\n"
        "def build(): return trees",
        dies="import other, library\nlibrary.build()",
        lives="import other, library\nraise SystemExit(0)",
        plain="from tensorflow.contrib import tensor_forest",
    )
    dies, lives, plain = (
        warm.run_command("--tf1", f"{name}.py", cwd=tmp_path, check=False) for name in ("dies", "lives", "plain")
    )
    *_, error, heading, first, second = dies.stderr.splitlines()
    assert error.startswith("NameError")
    assert heading.startswith("Earlier, these imports were refused")
    assert "library.py:2: tf.contrib.tensor_forest is not provided" in first
    assert "XGBoost" in first
    assert "other.py:2: tf.contrib.cloud is not provided" in second
    assert "Earlier" not in lives.stderr + plain.stderr


def test_the_guess_for_each_library_is_told_and_can_be_overridden(tmp_path):
    plain, dated = "import tensorflow as tf", "import tensorflow as tf\ndef f(): tf.Session()"
    libraries = tmp_path / "site-packages"
    write(libraries, dated=dated, neutral=plain, wanted=plain)
    write(libraries / "mixed", __init__=dated, new=plain)
    write(
        tmp_path,
        main=f"import site, sys\nsite.USER_SITE = {str(libraries)!r}\nsys.path.append(site.USER_SITE)\n"
        "import dated, neutral, wanted, mixed.new\n"
        "print(*(module.tf.__version__[0] for module in (dated, neutral, wanted, mixed, mixed.new)))",
    )
    flags = ["--tf1", "--tf1-for", "wanted", "--tf2-for", "mixed.new", "--verbosity", "info"]
    done = warm.run_command(*flags, "-m", "main", cwd=tmp_path)
    assert done.stdout == "1 2 1 1 2\n"
    assert [line for line in done.stderr.splitlines() if " gets the " in line] == [
        "dated gets the TensorFlow 1.x API: dated.py uses tf.Session.",
        "neutral gets the TensorFlow 2.x API: it uses no name that only 1.x has.",
        "wanted gets the TensorFlow 1.x API: you chose it.",
        "mixed gets the TensorFlow 1.x API: mixed/__init__.py uses tf.Session.",
        "mixed.new gets the TensorFlow 2.x API: you chose it.",
    ]
