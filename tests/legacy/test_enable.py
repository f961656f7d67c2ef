"""`enable` and `disable`, each in a new environment that borrows this one's packages."""

import importlib.metadata
import site
import textwrap
import venv

import pytest

from support.commands import run
from support.paths import ROOT

HAS_REAL = importlib.metadata.version("tensorflow").startswith("2.15.")
STATE = (
    "import builtins, os, sys; "
    "print(sorted(sys.modules), sorted(os.environ.items()), sys.path, builtins.__import__, sys.excepthook)"
)


class Environment:
    def __init__(self, folder):
        venv.create(folder)
        self.folder = folder
        [self.packages] = folder.glob("lib/python*/site-packages")
        (self.packages / "borrowed.pth").write_text(f"{ROOT}\n{site.getsitepackages()[0]}\n")

    def python(self, *args, **options):
        return run(self.folder / "bin" / "python", *args, cwd=self.folder, **options)

    def command(self, *args, **options):
        return self.python("-m", "estimator_export", *args, **options)

    def files(self):
        return sorted(path.name for path in self.packages.rglob("*") if path.is_file())


@pytest.fixture
def environment(tmp_path, monkeypatch):
    for variable in ("PYTHONPATH", "TF_USE_LEGACY_KERAS"):
        monkeypatch.delenv(variable, raising=False)
    return Environment(tmp_path / "venv")


def test_a_program_that_never_imports_tensorflow_is_untouched_and_disable_leaves_nothing(environment):
    files, state = environment.files(), environment.python("-c", STATE).stdout
    assert "Nothing to do" in environment.command("disable").stdout
    environment.command("enable", "--tf1-for", "old")
    assert environment.python("-c", STATE).stdout.replace("'estimator_export_startup', ", "") == state
    asks = "import importlib.util as i, os; print(i.find_spec('tensorflow').origin, os.getenv('TF_USE_LEGACY_KERAS'))"
    assert environment.python("-c", asks).stdout.endswith("tensorflow/__init__.py None\n")
    assert "Disabled" in environment.command("disable").stdout
    assert environment.files() == files


def test_the_first_import_of_tensorflow_brings_the_estimator_and_only_a_named_package_gets_1x(environment):
    (environment.packages / "old.py").write_text("import tensorflow as tf")
    environment.command("enable", "--tf1-for", "old")
    program = """
        from tensorflow.python.keras.layers import Dense
        import tensorflow as tf
        assert tf.estimator.ModeKeys.TRAIN and Dense is tf.keras.layers.Dense and hasattr(Dense, "updates")
        assert tf.executing_eagerly()
        import old
        import tensorflow as tf
        assert old.tf.contrib.training.HParams and not tf.executing_eagerly()
        print(old.tf.__version__, tf.__version__[0])
    """
    assert environment.python("-c", textwrap.dedent(program)).stdout == "1.15.5 2\n"


@pytest.mark.long
@pytest.mark.parametrize(
    "program",
    [
        "from tensorflow_estimator.python.estimator.canned import head; head._Head",
        "from tensorflow.estimator import ModeKeys",
        "import old; assert old.tf.__version__ == '1.15.5'",
        "import tf_keras, tensorflow as tf; tf.estimator.Estimator",
        "import estimator_export as ee; ee.install(tf1=True); import tensorflow as tf; tf.contrib, tf.estimator",
    ],
)
def test_any_first_import_works(environment, program):
    if HAS_REAL and "tensorflow.estimator" in program:
        pytest.skip("The real tf.estimator has no such path")
    (environment.packages / "old.py").write_text("import tensorflow as tf")
    environment.command("enable", "--tf1-for", "old")
    environment.python("-c", program)


@pytest.mark.long
def test_pytest_and_its_child_process_have_the_estimator(environment):
    (environment.folder / "test_old.py").write_text(
        "import subprocess, sys\nimport tensorflow as tf\n"
        "def test_old():\n"
        "    assert tf.estimator.ModeKeys.TRAIN\n"
        "    subprocess.check_call([sys.executable, '-c', 'import tensorflow as tf; tf.estimator.Estimator'], env={})\n"
    )
    environment.command("enable")
    assert "1 passed" in environment.python("-m", "pytest", "test_old.py").stdout


def test_the_files_do_nothing_once_the_package_is_gone(environment):
    environment.command("enable")
    (environment.packages / "borrowed.pth").unlink()
    (environment.packages / "tensorflow.py").write_text("print('plain')")
    done = environment.python("-c", "import tensorflow")
    assert (done.stdout, done.stderr) == ("plain\n", "")


def test_an_environment_that_cannot_be_written_stays_as_it_was(environment):
    (environment.packages / "estimator_export_startup.pth").mkdir()  # Permissions would not stop root.
    files = environment.files()
    done = environment.command("enable", check=False)
    assert done.returncode == 1
    assert f"Cannot write to {environment.packages}" in done.stderr
    assert environment.files() == files


def test_a_name_that_is_no_package_never_reaches_the_start_up_file(environment):
    files = environment.files()
    assert environment.command("enable", "--tf1-for", "a'); print('b", check=False).returncode == 2
    assert environment.files() == files
