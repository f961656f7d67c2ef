"""CSV files as spreadsheets save them give the clean file's rows, or a message that names the cause."""

import contextlib

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import estimator_export as ee
from estimator_export._base.wire.readers import csv_files
from estimator_export._base.wire.signature import Content
from support import graphs
from support.batches import local_rows, predict, read, write
from support.commands import invoke


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    features = {"age": ee.Tensor(), "Weight": ee.Tensor()}
    inputs = ee.build_csv_serving_input_fn(features, columns=["age", "Weight", "label"])
    return ee.export_model(lambda row: {"y": row["age"] * 2 + row["Weight"]}, tmp_path_factory.mktemp("csv"), inputs)


@pytest.mark.parametrize("flags", [[], ["--skip-header"]])
@pytest.mark.parametrize("header", ["weight,age,label", '\ufeff"WEIGHT", "Age" ,target\r', "\nlabel,weight,age"])
def test_another_order_in_any_file_is_refused(model, tmp_path, header, flags):
    write(tmp_path / "in" / "a.csv", b"age,weight,label\n" + b"30,70,1\n" * 300)
    write(tmp_path / "in" / "b.csv.gz", f"{header}\n70,30,1\n".encode())
    said = predict(model, tmp_path / "in", tmp_path / "out", *flags, exit_code=1).stderr
    assert "b.csv.gz: the header has" in said
    assert "in this order: age, weight, label." in said
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("header", ["AGE,weight,label", "age,weight,target", "a,b,c"])
def test_a_header_that_contradicts_nothing_is_skipped(model, tmp_path, header):
    done = predict(model, write(tmp_path / "a.csv", f"{header}\n30,70,1".encode()), tmp_path / "out", "--skip-header")
    assert (read(tmp_path / "out"), done.stderr) == ([{"y": 130}], "")


def test_a_value_may_be_a_columns_name(model, tmp_path):
    predict(model, write(tmp_path / "a.csv", b"30,70,age"), tmp_path / "out")
    assert read(tmp_path / "out") == [{"y": 130}]


def test_one_feature_beside_a_label(tmp_path):
    inputs = ee.build_csv_serving_input_fn({"x": ee.Tensor()}, columns=["label", "x"])
    model = ee.export_model(lambda row: {"y": row["x"]}, tmp_path / "model", inputs)
    done = predict(model, write(tmp_path / "a.csv", b"x,label\n1,2"), tmp_path / "out", "--skip-header", exit_code=1)
    assert "in this order: label, x." in done.stderr


def test_without_names_in_the_model_the_files_must_agree(tmp_path):
    write(tmp_path / "in" / "a.csv", b"a,b,name\n1,2,x")
    write(tmp_path / "in" / "b.csv", b"b,a,name\n2,1,x")
    done = predict("csv", tmp_path / "in", tmp_path / "out", "--skip-header", exit_code=1)
    assert "name the same columns in different orders" in done.stderr


@given(st.permutations(["a", "b b", "ç"]), st.sampled_from(["{}", '"{}"', " {} "]), st.booleans(), st.booleans())
def test_only_the_models_order_passes_however_it_is_spelled(names, form, upper, flagged):
    line = ",".join(map(form.format, names))
    content = Content("csv", columns=("a", "b b", "ç"))
    with contextlib.nullcontext() if tuple(names) == content.columns else pytest.raises(ee.ConfigError):
        csv_files.check_heads([("a.csv", [line.upper() if upper else line])], content, skip_header=flagged)


@pytest.fixture(scope="module", params=["ours", "foreign"])
def trips(request, tmp_path_factory):
    """A model of lines `id,km`, where an empty cell has a default."""
    folder = tmp_path_factory.mktemp("trips")
    if request.param == "foreign":
        return graphs.elementwise(folder, lambda lines: 2 * tf.io.decode_csv(lines, [[""], [0.0]])[1], "string")
    inputs = ee.build_csv_serving_input_fn({"km": ee.Tensor(default=0.0)}, columns=["id", "km"])
    return ee.export_model(lambda km: {"y": 2 * km}, folder, inputs)


@pytest.mark.parametrize(
    ("above", "body", "cause"),
    [
        ("id;km\n", "A1;12,50\nA2;3,00\n", "separated by semicolons"),
        ("", "A1;12,50\nA2;3\n", "separated by semicolons"),
        ("", "A1\t1.012,5\n", "separated by tabs"),
        ("", "Trips in May,\nid,km\nA1,12.5\n", "a title"),
        ("Trips in May\n", "id,km\nA1,12.5\n", "a title"),
        ("Trips in May,\n,\n", "id,km\nA1,12.5\n", "a title"),
        ("id,km\n", "A1,12.5\nA2,3\nTotal,15.5\n", "totals line"),
        ("", 'A1,12.5\nA2,3\n"Grand total:","15.50"\n', "totals line"),
        ("", "A1,12.5\nA2,3\n,15.5\n", "totals line"),
        ("", "A1,12.5\nA2,3\nAverage,7.75\n", "totals line"),
        ("", "A1,12.5\n,\n,\n", "empty row"),
    ],
)
def test_both_commands_name_what_a_spreadsheet_added(trips, tmp_path, above, body, cause):
    path = write(tmp_path / "a.csv", (above + body).encode())
    flags = ["--skip-header"] if above else []
    assert cause in predict(trips, path, tmp_path / "out", *flags, exit_code=1).stderr
    assert read(tmp_path / "out") in ([], [{"y": 25}], [{"y": 25}, {"y": 6}])
    text = body if above.startswith("id") else above + body
    done = invoke("local", "predict", "--model-dir", trips, "--text-instances", "-", stdin=text)
    assert (done.exit_code, done.stdout) == (1, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("text", "fares"),
    [
        ("\ufeffA1,12.5\r\nA2,3\r\n\r\n", [25, 6]),
        ("red;green,5\n", [10]),
        ("3;7,5\n4,2\n", [10, 4]),
        ('"A1;12",50\n', [100]),
        ("Shell,1\nBP,2\nTotal,7\n", [2, 4, 14]),
        ("A1,1\nA2,2\nA3,3\n", [2, 4, 6]),
        ("A1,\nA2,2\n,5\n", [0, 4, 10]),
    ],
)
def test_data_that_only_resembles_that_is_answered(trips, tmp_path, text, fares):
    path = write(tmp_path / "a.csv", text.encode())
    predict(trips, path, tmp_path / "out")
    assert read(tmp_path / "out") == local_rows(trips, "--text-instances", path) == [{"y": fare} for fare in fares]


def test_a_long_files_totals_line_is_told_from_a_record_of_that_name():
    body = csv_files.Body(Content("csv", fields={"0": None, "1": None}))
    assert not any(body.why_not_data(line) for line in [*["a,2"] * 30_000, "Total,3"])
    assert "totals line" in body.why_not_data("Total,60003")


def test_skip_header_drops_no_record(trips, tmp_path):
    write(tmp_path / "in" / "a.csv", b"id,km\nA1,1")
    write(tmp_path / "in" / "b.csv", b"A2,2\nA3,3")
    said = predict(trips, tmp_path / "in", tmp_path / "out", "--skip-header", exit_code=1).stderr
    assert "b.csv: the first line holds numbers" in said


@pytest.fixture(scope="module")
def lengths(tmp_path_factory):
    """A model of one column of text."""
    inputs = ee.build_csv_serving_input_fn({"city": ee.Tensor((), str)})
    return ee.export_model(lambda city: {"y": tf.strings.length(city)}, tmp_path_factory.mktemp("lengths"), inputs)


@pytest.mark.parametrize("header", ["city", '\ufeff"City"\r', "text"])
def test_the_header_of_one_column_of_text_is_not_a_row(lengths, tmp_path, header):
    path = write(tmp_path / "a.csv", f"{header}\nOslo\ncity\n".encode())
    predict(lengths, path, tmp_path / "out", exit_code=1)
    [failure] = read(tmp_path / "out", "errors")
    assert (failure["position"], read(tmp_path / "out")) == (1, [{"y": 4}, {"y": 4}])
    assert "--skip-header" in failure["reason"]
    predict(lengths, path, tmp_path / "skipped", "--skip-header")
    assert read(tmp_path / "skipped") == [{"y": 4}, {"y": 4}]
    done = invoke("local", "predict", "--model-dir", lengths, "--text-instances", path)
    assert (done.exit_code, "looks like the header line" in done.stderr) == (1, True)


def test_a_columns_name_is_data_in_a_request(lengths):
    assert ee.Predictor(lengths).predict(["city"]) == [{"y": 4}]


@pytest.mark.parametrize(("name", "exit_code"), [("a.csv", 1), ("a.txt", 0)])
def test_a_model_of_plain_text_finds_a_header_only_in_a_csv_file(tmp_path, name, exit_code):
    predict("strings", write(tmp_path / name, b"review\ngood\n"), tmp_path / "out", exit_code=exit_code)
    assert len(read(tmp_path / "out")) == 2 - exit_code


def test_the_feature_columns_of_a_foreign_export_show_its_order(tmp_path):
    def model(lines):
        features = dict(zip(["weight", "label", "age"], tf.io.decode_csv(lines, [[0.0]] * 3), strict=True))
        columns = [tf.feature_column.numeric_column(name) for name in ("age", "weight")]
        return graphs.v1.feature_column.input_layer(features, columns) @ [[2.0], [1.0]]

    folder = graphs.elementwise(tmp_path / "model", model, "string")
    swapped = write(tmp_path / "a.csv", b"age,label,weight\n30,1,70")
    said = predict(folder, swapped, tmp_path / "out", "--skip-header", exit_code=1).stderr
    assert "in this order: weight, column_1, age." in said
    predict(folder, write(tmp_path / "a.csv", b"Weight,label,age\n70,1,30"), tmp_path / "out", "--skip-header")
    assert read(tmp_path / "out") == [{"y": [130]}]


def weighed(cells):
    """Twice the age, and the weight."""
    columns = [tf.feature_column.numeric_column(name) for name in ("age", "weight")]
    features = dict(zip(["age", "weight"], cells, strict=True))
    return graphs.v1.feature_column.input_layer(features, columns) @ [[2.0], [1.0]]


def selected(lines):
    return weighed(tf.io.decode_csv(lines, [[0.0]] * 2, select_cols=[1, 3]))


def without_key(lines):
    return weighed(tf.io.decode_csv(tf.strings.regex_replace(lines, "^[^,]*,", ""), [[0.0]] * 2))


@pytest.mark.parametrize(
    ("model", "text"), [(selected, b"id,age,label,weight\n7,30,1,70"), (without_key, b"id,age,weight\n7,30,70")]
)
def test_a_model_that_reads_only_some_cells_takes_its_own_order(tmp_path, model, text):
    folder = graphs.elementwise(tmp_path / "model", model, "string")
    predict(folder, write(tmp_path / "a.csv", text), tmp_path / "out", "--skip-header")
    assert read(tmp_path / "out") == [{"y": [130]}]


def test_the_advised_order_counts_the_cells_that_a_model_skips(tmp_path):
    folder = graphs.elementwise(tmp_path / "model", selected, "string")
    swapped = write(tmp_path / "a.csv", b"age,weight,id,label\n30,70,7,1")
    said = predict(folder, swapped, tmp_path / "out", "--skip-header", exit_code=1).stderr
    assert "in this order: column_0, age, column_2, weight." in said


def test_the_header_of_a_foreign_model_of_text_is_not_a_row(tmp_path):
    def model(lines):
        features = dict(zip(["city", "country"], tf.io.decode_csv(lines, [[""]] * 2), strict=True))
        hashed = (tf.feature_column.categorical_column_with_hash_bucket(name, 4) for name in features)
        return graphs.v1.feature_column.input_layer(features, list(map(tf.feature_column.indicator_column, hashed)))

    folder = graphs.elementwise(tmp_path / "model", model, "string")
    path = write(tmp_path / "a.csv", b"city,country\nOslo,Norway")
    predict(folder, path, tmp_path / "out", exit_code=1)
    assert len(read(tmp_path / "out")) == 1
    for header, words in [("city,country", "looks like the header line"), ("country,city", "order: city, country.")]:
        write(path, f"{header}\nOslo,Norway".encode())
        done = invoke("local", "predict", "--model-dir", folder, "--text-instances", path)
        assert (done.exit_code, words in done.stderr) == (1, True)
