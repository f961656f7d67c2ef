import pytest

from estimator_export import ConfigError
from estimator_export._tools.serve.settings import (
    Batching,
    read_batching_parameters_file,
    read_model_config_file,
)


def read(tmp_path, *configs):
    path = tmp_path / "models.config"
    path.write_text("model_config_list {" + " ".join(f"config {{ {config} }}" for config in configs) + "}")
    return read_model_config_file(str(path))


def test_version_policies(tmp_path):
    policies = ["", "latest { num_versions: 3 }", "all {}", "specific { versions: 4 versions: 7 }"]
    models = read(
        tmp_path, *(f"name: 'm{i}' base_path: 'b' model_version_policy {{ {p} }}" for i, p in enumerate(policies))
    )
    assert [(model.latest, model.specific) for model in models] == [(1, None), (3, None), (None, None), (None, {4, 7})]


@pytest.mark.parametrize(
    ("configs", "words"),
    [
        ([], "lists no models"),
        (["name: 'a'"], "needs a name and a base_path"),
        (["name: 'a' base_path: 'b'"] * 2, "used twice"),
        (["name: 'a' base_path: 'b' model_verson_policy {}"], "model_verson_policy"),
        (["name: 'a' base_path: 'b' model_platform: 'onnx'"], "onnx"),
        (["name: 'a' base_path: 'b' model_version_policy { specific {} }"], "at least one version"),
    ],
)
def test_faults_in_a_config_file(tmp_path, configs, words):
    with pytest.raises(ConfigError, match=words):
        read(tmp_path, *configs)


def test_batching_parameters(tmp_path):
    path = tmp_path / "batching"
    lines = ["max_batch_size { value: 128 }", "", "num_batch_threads { value: 8 }", "pad_variable_length_inputs: true"]
    path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert read_batching_parameters_file(str(path)) == (Batching(rows=128, threads=8), ["pad_variable_length_inputs"])
    for text, words in [("max_batch_size { value: 0 }", "at least 1"), ("max_batch: 3", "max_batch")]:
        path.write_text(text)
        with pytest.raises(ConfigError, match=words):
            read_batching_parameters_file(str(path))
