"""A CSV header that shows the columns to be in another order than the model reads them."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import estimator_export as ee
from estimator_export.batch import headers
from estimator_export.wire.signature import Content
from support.batches import predict, read, write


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
        headers.check([("a.csv", line.upper() if upper else line)], content, are_headers=flagged)
