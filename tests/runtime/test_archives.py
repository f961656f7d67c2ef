"""`model.tar.gz` is a model wherever a folder is."""

import gc
import gzip
import io
import json
import tarfile
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import estimator_export as ee
from estimator_export._base.files import archives
from support import graphs
from support.commands import invoke
from support.servers import serving, wait_until

ANSWER = {"predictions": [{"y": 6.0}]}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Each version multiplies by its number."""
    folder = tmp_path_factory.mktemp("archives")
    for version in (1, 2):
        graphs.elementwise(folder / str(version), lambda x, n=version: x * graphs.v1.Variable(float(n)))
    return folder


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where archives are unpacked."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def pack(path, folders, *members):
    with tarfile.open(path, "w:gz") as tar:
        for name, folder in folders.items():
            tar.add(folder, name)
        for member in members:
            tar.addfile(member, io.BytesIO())
    return path


def member(name, **fields):
    made = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(made, field, value)
    return made


@pytest.mark.parametrize(("inside", "part"), [(".", "2"), ("a b", "2"), (".", "."), ("./export/Servo", ".")])
def test_the_export_is_found_at_any_depth_and_leaves_no_copy(base, tmp_path, scratch, inside, part):
    archive = pack(tmp_path / "model.tar.gz", {inside: base / part}, member("._model"), member("logs/checkpoint"))
    assert ee.local_predict(archive, [3]) == ee.local_predict(f"file://{archive}", [3]) == ANSWER
    gc.collect()
    assert not list(scratch.iterdir())


def test_the_commands_take_one(base, tmp_path):
    archive = pack(tmp_path / "model.tar (1).gz", {"export/Servo": base})
    (tmp_path / "in.jsonl").write_text("3\n")
    instances = ["--json-instances", tmp_path / "in.jsonl"]
    assert json.loads(invoke("inspect", archive, "--format=json").stdout)["version"] == 2
    assert json.loads(invoke("local", "predict", "--model-dir", archive, *instances, "--format=json").stdout) == ANSWER
    assert invoke("verify", base / "2", archive, *instances).exit_code == 0
    assert invoke("verify", base / "1", archive, *instances).exit_code == 1
    assert invoke("export", archive, tmp_path / "again").exit_code == 0
    assert ee.local_predict(tmp_path / "again", [3]) == ANSWER


def test_a_batch_job_takes_one(base, tmp_path):
    archive = pack(tmp_path / "model.tar.gz", {"export/Servo": base})
    (tmp_path / "in.jsonl").write_text("3\n")
    flags = ["--input-paths", tmp_path / "in.jsonl", "--output-path", tmp_path / "out"]
    done = invoke("batch", "predict", "--model-dir", archive, *flags)
    assert done.exit_code == 0, done.stderr
    (results,) = (tmp_path / "out").glob("prediction.results-*")
    assert '"y":6.0' in results.read_text().replace(" ", "")


def test_a_server_follows_an_archive_as_it_is_replaced(base, tmp_path, scratch):
    archive = pack(tmp_path / "model.tar.gz", {"export/Servo/1": base / "1"})
    with serving(archive, "--file_system_poll_wait_seconds=0.05", env={"TMPDIR": str(scratch)}) as server:

        def answer():
            return server.call("/v1/models/default:predict", {"instances": [3]})[1]["predictions"]

        whole = pack(tmp_path / "new.tar.gz", {"export/Servo/1": base / "2"})
        archive.write_bytes(whole.read_bytes()[:-40])
        wait_until(lambda: "not a whole tar archive" in server.log)
        assert answer() == [3]
        whole.replace(archive)
        wait_until(lambda: answer() == [6])
        wait_until(lambda: len(list(scratch.glob("*/unpacked"))) == 1)


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (member("../../../outside"), "leads out of its folder"),
        (member("1/assets/x", type=tarfile.SYMTYPE, linkname="../../../../outside"), "a link or a device"),
        (member("1/assets/x", type=tarfile.LNKTYPE, linkname="1/saved_model.pb"), "a link or a device"),
        (member("pipe", type=tarfile.FIFOTYPE), "a link or a device"),
        (member("x" * 2**21), "a header is too long"),
    ],
    ids=["path", "symbolic", "hard", "pipe", "header"],
)
def test_what_is_no_plain_file_is_refused(base, tmp_path, scratch, extra, words):
    with pytest.raises(ee.ModelError, match=words):
        ee.Predictor(pack(tmp_path / "model.tar.gz", {"1": base / "1"}, extra))
    assert {path.name for path in tmp_path.rglob("*")} == {"model.tar.gz", "scratch"}


def test_the_limits(base, tmp_path, monkeypatch):
    header = member("big", size=archives.MOST_BYTES + 1).tobuf()
    (tmp_path / "big.tgz").write_bytes(gzip.compress(header))
    with pytest.raises(ee.ModelError, match="limit of 4 GiB"):
        ee.Predictor(tmp_path / "big.tgz")
    monkeypatch.setattr(archives, "MOST_MEMBERS", 3)
    with pytest.raises(ee.ModelError, match="limit of 3 files"):
        ee.Predictor(pack(tmp_path / "many.tgz", {".": base}))


def test_no_model_or_several_are_explained(base, tmp_path):
    with pytest.raises(ee.ModelError, match="several models: 'export/a', 'export/b'"):
        ee.Predictor(pack(tmp_path / "two.tar.gz", {"export/a": base, "export/b": base}))
    with pytest.raises(ee.ModelError, match="none.tar.gz is an archive with no saved_model.pb.*'model.pth'"):
        ee.Predictor(pack(tmp_path / "none.tar.gz", {}, member("model.pth")))
    with pytest.raises(ee.ModelError, match="holds checkpoints"):
        ee.Predictor(pack(tmp_path / "old.tar.gz", {}, member("run/model.ckpt.meta"), member("run/model.ckpt.index")))


@given(st.floats(0.02, 1, exclude_max=True), st.booleans())
def test_damage_anywhere_is_refused_or_harmless(base, tmp_path_factory, place, is_cut):
    archive = pack(tmp_path_factory.mktemp("damaged") / "model.tar.gz", {"2": base / "2"})
    data = bytearray(archive.read_bytes())
    at = int(place * len(data))
    data[at:] = b"" if is_cut else bytes([data[at] ^ 0x10]) + data[at + 1 :]
    archive.write_bytes(data)
    target = tmp_path_factory.mktemp("unpacked")
    try:
        archives.unpack(archive, target, "it")
    except ee.ModelError:
        return
    assert not is_cut
    for file in filter(lambda path: path.is_file(), (base / "2").rglob("*")):
        assert (target / file.relative_to(base)).read_bytes() == file.read_bytes()


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_inspect_names_the_archive_and_not_its_copy(base, tmp_path, scratch, scheme):
    archive = f"{scheme}{pack(tmp_path / 'model.tar.gz', {'2': base / '2'})}"
    shown = invoke("inspect", archive).stdout
    assert shown.startswith(f"Model: {archive} (version 2)\n")
    assert str(scratch) not in shown
