import enum
import inspect
import types

import pytest
import tensorflow as tf

from estimator_export import ConfigError, estimator
from estimator_export.estimator._namespaces.refusals import REFUSED


def parameters(function):
    """Names, kinds and defaults. A default function is known by its name, since each package has its own."""

    def plain(default):
        if inspect.isfunction(default):
            return default.__name__.lstrip("_").removeprefix("default_")
        return default.value if isinstance(default, enum.Enum) else "unset" if type(default) is object else default

    found = inspect.signature(function).parameters.values()
    # The one parameter that we add, to the receivers.
    found = [one for one in found if (one.name, one.kind, one.default) != ("passthrough", one.KEYWORD_ONLY, None)]
    return [(one.name, one.kind.name, plain(one.default)) for one in found if one.name not in ("self", "cls", "_cls")]


def constructor(cls):
    """What takes the arguments: a named tuple has only `__new__`."""
    return cls.__new__ if issubclass(cls, tuple) else cls.__init__


def gaps(real, ours, path):
    """Each public name under `real` that `ours` lacks, or has with other parameters."""
    if real is ours:
        return
    if isinstance(real, types.ModuleType | type):
        if isinstance(real, type):
            yield from gaps(constructor(real), constructor(ours), f"{path}()")
        inherited = dir(tuple) if isinstance(real, type) else ()
        for name in (name for name in dir(real) if not name.startswith("_") and name not in inherited):
            if hasattr(ours, name):
                yield from gaps(getattr(real, name), getattr(ours, name), f"{path}.{name}")
            else:
                yield f"{path}.{name}"
    elif inspect.isroutine(real):
        if parameters(real) != parameters(ours):
            yield f"{path}: {parameters(ours)} is not {parameters(real)}"
    elif isinstance(real, str | int) and real != ours:
        yield f"{path}: {ours!r} is not {real!r}"


@pytest.mark.oracle
def test_every_public_name_is_here_with_its_parameters_or_is_refused():
    found = [
        *gaps(tf.estimator, estimator, "v2"),
        *gaps(tf.compat.v1.estimator, estimator.v1, "v1"),
        *gaps(tf.keras.estimator, estimator, "v2.keras"),
        *gaps(tf.compat.v1.keras.estimator, estimator.v1, "v1.keras"),
    ]
    assert found == [
        "v2.experimental.LinearSDCA",
        "v2.experimental.RNNClassifier",
        "v2.experimental.RNNEstimator",
        "v1.experimental.KMeans",
        "v1.experimental.LinearSDCA",
        "v1.tpu.experimental.EmbeddingConfigSpec",
    ], "\n".join(found)
    assert {path.rpartition(".")[2] for path in found} <= set(REFUSED)


@pytest.mark.parametrize("namespace", [estimator, estimator.v1, estimator.experimental, estimator.v1.experimental])
def test_a_name_that_is_left_out_says_what_to_use(namespace):
    assert all(hasattr(namespace, name) for name in namespace.__all__)
    for name, advice in REFUSED.items():
        assert not hasattr(namespace, name)
        with pytest.raises(ConfigError) as refusal:
            getattr(namespace, name)
        assert str(refusal.value) == f"estimator-export does not provide {name}. {advice}"
    with pytest.raises(AttributeError, match="has no attribute 'Unheard'"):
        _ = namespace.Unheard
