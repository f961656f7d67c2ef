import json
import os
import sys

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from estimator_export.cli import printers
from support import graphs
from support.commands import CLI, gcloud, invoke, run
from support.paths import DATA

MODELS = DATA / "gcloud" / "models"
FILES = {
    "--json-instances": ("strings", '"naïve"\n{"text": "b"}\n'),
    "--text-instances": ("csv", '1,2,naïve\n3,4,"b, c"\n'),
    "--json-request": ("strings", '{\n"instances": [\n"naïve", "b"]}\n'),
}


def predict(model, flag, data, *more):
    return invoke("local", "predict", "--model-dir", MODELS / model, flag, "-", *more, stdin=data)


@pytest.mark.parametrize("flag", FILES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: f"{text}\r\n\n".encode(),
        lambda text: b"".join(line.encode("utf-8-sig") for line in text.splitlines(keepends=True)),
    ],
    ids=["mark", "crlf", "cr", "no last newline", "blank end", "joined files"],
)
def test_files_as_people_save_them(flag, save):
    model, text = FILES[flag]
    clean = predict(model, flag, text.encode())
    assert "naïve" in clean.stdout
    assert predict(model, flag, save(text)).stdout == clean.stdout


@pytest.mark.parametrize("flag", FILES)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp1252"])
def test_other_encodings_are_named(flag, encoding):
    model, text = FILES[flag]
    result = predict(model, flag, text.encode(encoding))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Save the file as UTF-8" in result.stderr


@pytest.mark.parametrize(
    ("flag", "data", "words"),
    [
        ("--json-instances", "1\n\n  \n2\n'3'\n", "stdin, line 5: not valid JSON at column 1"),
        ("--json-instances", "1\n" * 250 + '"3"\n', "stdin, line 251 does not fit"),
        ("--json-instances", "\n\n", "stdin holds no instances"),
        ("--json-instances", '{"instances": [1]}', "pass such a file with --json-request"),
        ("--json-instances", '{"X": 1}', "Did you mean 'x'?"),
        ("--json-request", "1\n2\n", "use --json-instances"),
        ("--json-request", '{"instances": [1, [2]]}', "stdin, instances[1] does not fit"),
        ("--json-request", "[1]", "Wrap it"),
        ("--json-instances", b"\xff\xd8\xff\xe0", "this is a JPEG image"),
        ("--json-request", "", "stdin is empty"),
        ("--text-instances", "1\n", "Input 'x' is float32 [-1], but got a string"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_error_gives_the_place_and_leaves_stdout_empty(flag, data, words):
    result = predict("signatures", flag, data, "--format=json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert words in result.stderr


def test_the_batch_size_changes_no_result():
    lines = "".join(f"{number}\n" for number in range(25))
    results = {predict("signatures", "--json-instances", lines, f"--batch-size={size}").stdout for size in (1, 7, 100)}
    assert results == {"HALF\n" + "".join(f"{number / 2}\n" for number in range(25))}


def test_a_table_is_abridged_only_on_a_terminal(tmp_path, caplog):
    graphs.elementwise(tmp_path, lambda x: x[:, None, None, None] + tf.zeros([64, 64, 32]))
    table = predict(tmp_path, "--json-instances", "1\n2\n")
    assert table.stderr == ""
    assert [json.loads(line) for line in table.stdout.splitlines()[1:]] == [[[[n] * 32] * 64] * 64 for n in (1, 2)]
    assert len("".join(printers.render([{"y": [[0.5] * 999] * 9}], "table", terminal=True))) < 100
    assert "--format json" in caplog.text
    rows = json.loads(predict(tmp_path, "--json-instances", "1\n2\n", "--format=json").stdout)["predictions"]
    assert rows[1]["y"] == [[[2.0] * 32] * 64] * 64


@given(
    st.lists(
        st.dictionaries(
            st.text(),
            st.recursive(
                st.floats() | st.integers(),
                lambda inner: st.lists(inner).filter(lambda items: len({type(i) is list for i in items}) < 2),
                max_leaves=5,
            )
            | st.text(),
            min_size=1,
        ),
        min_size=1,
    )
)
def test_streamed_json_is_the_standard_librarys(rows):
    expected = json.dumps({"predictions": rows}, indent=2, sort_keys=True, ensure_ascii=False) + "\n"
    assert "".join(printers.render(rows, "json")) == expected


@pytest.mark.long
@pytest.mark.parametrize("form", [[], ["--format=yaml"]], ids=["table", "yaml"])
def test_awkward_values_print_as_in_the_real_gcloud(tmp_path, form):
    def build():
        text, number = graphs.placeholder("string"), graphs.placeholder("float64")
        outputs = {"aText": tf.identity(text), "HTTPCode2": number + 0, "y": tf.stack([number], 1)}
        return {"text": text, "number": number}, outputs | {"z_bytes": tf.identity(text)}

    texts = [
        "",
        "yes",
        "true",
        "1e3",
        "012",
        "1:30",
        "[red]",
        "a: b",
        "日本語",
        "e\u0301",
        "two\nlines",
        " pad ",
        "null",
        "it's",
        "word " * 30,
        "2020-01-01",
        "1_000",
    ]
    numbers = [
        float("nan"),
        float("inf"),
        -float("inf"),
        1e-5,
        1.5e-7,
        100000,
        999999.5,
        123456789,
        1e9,
        -0.0,
        1e100,
        5,
    ] * 2
    lines = [json.dumps({"text": text, "number": number}) for text, number in zip(texts, numbers, strict=False)]
    (tmp_path / "instances").write_text("\n".join(lines))
    args = [
        "local",
        "predict",
        f"--model-dir={graphs.save(tmp_path / 'm', build)}",
        f"--json-instances={tmp_path / 'instances'}",
        "--framework=TENSORFLOW",
        "--quiet",
        *form,
    ]
    assert invoke(*args).stdout == gcloud("ai-platform", *args).stdout


def test_a_real_process_is_quiet_and_never_imports_tensorflow():
    args = ["local", "predict", "--model-dir", MODELS / "vocab", "--json-instances", "-"]
    done = run(*CLI, *args, input='"dog"', env={"TF_CPP_MIN_LOG_LEVEL": "0"})
    assert (done.stdout, done.stderr) == ("ID\n1\n", "")
    imported = run(sys.executable, "-X", "importtime", *CLI[1:], *args, input='"dog"').stderr
    assert "estimator_export._base.runtime.engines.c_engine" in imported
    assert " tensorflow" not in imported


def test_help_imports_nothing_heavy():
    imported = run(sys.executable, "-X", "importtime", *CLI[1:], "--help").stderr
    assert "click" in imported
    assert not [name for name in ("numpy", "tensorflow", "rich", "google") if f" {name}" in imported]


def test_import_runs_a_module_first_and_names_a_missing_one():
    result = predict("signatures", "--json-instances", "1", "--import", "no_such_ops")
    assert result.exit_code == 1
    assert "--import no_such_ops" in result.stderr
    assert predict("signatures", "--json-instances", "1", "--import", "tensorflow").stdout == "HALF\n0.5\n"


def test_a_carriage_return_inside_a_line_stays_in_its_instance():
    result = predict("strings", "--text-instances", b"one\rstill one\ntwo\n", "--format=json")
    assert [row["echo"] for row in json.loads(result.stdout)["predictions"]] == ["one\rstill one", "two"]


def test_a_command_outside_its_group_says_where_it_is():
    result = invoke("predict", "--model-dir", "export")
    assert result.exit_code == 2
    assert "Use 'local predict' or 'batch predict'." in result.stderr


def test_import_finds_a_module_in_the_current_folder_and_keeps_its_prints_off_stdout(tmp_path, monkeypatch):
    (tmp_path / "chatty_ops.py").write_text("print('registered')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    result = predict("strings", "--text-instances", "a", "--import", "chatty_ops", "--format=json")
    del sys.modules["chatty_ops"]
    assert len(json.loads(result.stdout)["predictions"]) == 1
    assert "registered" in result.stderr


def test_a_closed_stdout_is_named():
    data = DATA / "gcloud"
    flags = ["--model-dir", data / "models" / "csv", "--text-instances", data / "inputs" / "rows.csv"]
    done = run(*CLI, "local", "predict", *flags, check=False, preexec_fn=lambda: os.close(1))
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "stdout is closed" in done.stderr
