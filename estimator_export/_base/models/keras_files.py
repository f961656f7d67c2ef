"""Keras models from files, without running code that a file holds."""

import contextlib
import importlib
import inspect
import json
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from estimator_export._base import keras_private
from estimator_export._base.files.paths import without_file_scheme
from estimator_export._base.graph.graph import walk
from estimator_export._base.keras_packages import is_stock, tf_keras
from estimator_export._base.models.keras_models import cut
from estimator_export._base.models.sources import reading, scratch_models
from estimator_export._base.models.sources.files import ModelFiles, declared_assets
from estimator_export._base.tensor_types import KerasModel
from estimator_export._base.wire import protos
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ConfigError, Error, ModelError, first_line

METADATA = "keras_metadata.pb"

_HDF5 = b"\x89HDF\r\n\x1a\n"
_MODELS = ("Functional", "Model", "Sequential")
# Loading one of these runs bytecode, a pickle or a second model that the file names.
_CODE = ("Lambda", "__lambda__", "TorchModuleWrapper", "TFSMLayer")
_ABSENT = "AbsentLayer"
_ALWAYS_STORED = frozenset(
    {"units", "activation", "use_bias", "kernel_initializer", "embeddings_initializer", "alpha_initializer", "rate"}
    | {"axis", "epsilon", "center", "scale", "offset", "use_scale", "num_heads", "key_dim", "stddev", "max_value"}
    | {"kernel_size", "pool_size", "size", "padding", "target_shape", "height", "factor", "return_sequences"}
)
"""Arguments that every release of Keras has stored for each of its layers that takes them."""
_Metadata = protos.define("estimator_export_keras", {"Metadata": "nodes=1:*Node", "Node": "metadata=5:string"})[
    "Metadata"
]


def load(files: ModelFiles, *, weights: Path | None, output_layer: str | None, allow_code: bool) -> KerasModel:
    """Loads a `.keras`, `.h5` or architecture JSON file, with the Keras that wrote it, up to `output_layer`.

    A layer that cannot be loaded, because it is the user's own or holds code, does no harm beyond `output_layer`.
    """
    path = files.form.path
    with _explained(path), tempfile.TemporaryDirectory() as scratch:
        form = _form_of(path)
        _check_vocabularies(form.config, files)
        for file in filter(None, (path, weights)):
            _refuse_external_weights(file)
        if isinstance(form, _Json) and weights is None:
            raise ConfigError(
                f"{path} holds an architecture but no weights. Give their file too (weights=, --weights)."
            )
        keras = _library(form.version, path)
        absent = _replace_unloadable(form.config, keras, allow_code)
        if absent and not output_layer:
            raise _unloadable(path, absent)
        if not allow_code and _holds_code(form.config):
            raise _unloadable(path, {"the model": "Lambda"})
        stand_in = _absent_layer(keras)
        options = {"custom_objects": {_ABSENT: stand_in}}
        try:
            model = form.load(keras, Path(scratch), changed=bool(absent), allow_code=allow_code, **options)
        except Exception as error:
            if absent:
                raise _unloadable(path, absent) from error
            raise
        if weights is not None:
            _load_weights(model, weights)
    model = cut(model, output_layer) if output_layer else model
    layers = keras_private.all_layers(model)
    if needed := {layer.name: absent[layer.name] for layer in layers if isinstance(layer, stand_in)}:
        raise _unloadable(path, needed)
    return model


def load_saved_model(files: ModelFiles, output_layer: str) -> KerasModel:
    """The layers of a SavedModel that Keras 2 wrote, up to `output_layer`.

    Keras revives a layer whose class it does not know from the traced graph, so renaming a class keeps its code from
    running and loses nothing.
    """
    folder = files.folder
    with _explained(folder):
        files.check_assets()
        for meta_graph in reading.meta_graphs(folder):
            declared_assets(meta_graph, folder)
        metadata = _Metadata.FromString((folder / METADATA).read_bytes())
        for node in metadata.nodes:
            description = json.loads(node.metadata)
            _check_vocabularies(description, files)
            for entry in _entries(description):
                if entry.get("class_name") in _CODE or _is_namesake(entry, tf_keras()):
                    entry["class_name"] = _ABSENT
            node.metadata = json.dumps(description)
        with tempfile.TemporaryDirectory() as scratch:
            others = (child.name for child in folder.iterdir() if child.name != METADATA)
            scratch_models.link(folder, Path(scratch), *others)
            Path(scratch, METADATA).write_bytes(metadata.SerializeToString())
            model = tf_keras().models.load_model(scratch, compile=False)
    return cut(model, output_layer)


def namesakes(path: Path, keras: ModuleType) -> list[str]:
    """The user's layer classes in a Keras file or SavedModel for which Keras would load its own of the same name."""
    if (path / METADATA).is_file():
        nodes = _Metadata.FromString((path / METADATA).read_bytes()).nodes
        config = [json.loads(node.metadata) for node in nodes]
    elif path.is_dir():  # Before TensorFlow 2.5, the graph file held the layers' descriptions.
        nodes = reading.meta_graphs(path)[0].object_graph_def.nodes
        config = [json.loads(node.user_object.metadata) for node in nodes if node.user_object.metadata]
    else:
        config = _form_of(path).config
    return [entry["class_name"] for entry in _entries(config) if _is_namesake(entry, keras)]


class _Zip:
    def __init__(self, path: Path) -> None:
        self.path = path
        with zipfile.ZipFile(path) as archive:
            if "config.json" not in archive.namelist():
                raise ModelError(
                    f"{path} is a zip archive, but not a .keras file. Unpack it, and name the model in it."
                )
            self.config = json.loads(archive.read("config.json"))
            self.version = json.loads(archive.read("metadata.json"))["keras_version"]

    def load(
        self, keras: ModuleType, scratch: Path, *, changed: bool, allow_code: bool, **options: object
    ) -> KerasModel:
        path = self.path
        if changed or path.suffix != ".keras":
            path = scratch / "model.keras"
            with zipfile.ZipFile(self.path) as original, zipfile.ZipFile(path, "w") as copy:
                for name in original.namelist():
                    copy.writestr(name, json.dumps(self.config) if name == "config.json" else original.read(name))
        return keras.models.load_model(str(path), compile=False, safe_mode=not allow_code, **options)


class _Hdf5:
    def __init__(self, path: Path) -> None:
        import h5py

        self.path = path
        with h5py.File(path, "r") as file:
            if "model_config" not in file.attrs:
                raise ConfigError(
                    f"{path} holds weights but no architecture. Give the architecture's JSON file as the model, and "
                    "this file as its weights (weights=, --weights)."
                )
            self.config = json.loads(file.attrs["model_config"])
            version = file.attrs.get("keras_version", "2")
            self.version = version.decode() if isinstance(version, bytes) else version

    def load(
        self, keras: ModuleType, scratch: Path, *, changed: bool, allow_code: bool, **options: object
    ) -> KerasModel:
        import h5py

        path = self.path
        if changed or path.suffix != ".h5":
            path = Path(shutil.copyfile(self.path, scratch / "model.h5"))
            with h5py.File(path, "r+") as file:
                file.attrs["model_config"] = json.dumps(self.config)
        return keras.models.load_model(str(path), compile=False, safe_mode=not allow_code, **options)


class _Json:
    def __init__(self, path: Path) -> None:
        self.config: Any = json.loads(path.read_bytes()) if path.suffix.lower() == ".json" else None
        if isinstance(self.config, str):  # json.dump(model.to_json(), file)
            self.config = json.loads(self.config)
        if not isinstance(self.config, dict) or "class_name" not in self.config:
            raise ModelError(
                f"{path} is not a model. Expected a SavedModel folder, a .keras or .h5 file, or the .json that "
                "model.to_json() gives."
            )
        self.version = self.config.get("keras_version", "3")

    def load(
        self, keras: ModuleType, scratch: Path, *, changed: bool, allow_code: bool, **options: object
    ) -> KerasModel:
        self.config.pop("compile_config", None)
        if keras.__name__ == "keras":
            return keras.saving.deserialize_keras_object(self.config, safe_mode=not allow_code, **options)
        return keras.models.model_from_json(json.dumps(self.config), **options)


def _library(version: str, path: Path) -> ModuleType:
    if not version.startswith("3"):
        return tf_keras()
    keras = importlib.import_module("keras")
    if not keras.__version__.startswith("3"):
        raise ModelError(f"{path} was written by Keras 3, and Keras {keras.__version__} is installed. Upgrade it.")
    return keras


def _load_weights(model: KerasModel, weights: Path) -> None:
    if not weights.exists() and not Path(f"{weights}.index").exists():
        raise ModelError(f"{weights}, the weights file, does not exist.")
    try:
        status = model.load_weights(str(weights))
        if status is not None:  # A TensorFlow checkpoint, which may silently match nothing.
            status.expect_partial().assert_existing_objects_matched()
    except Exception as error:
        raise ModelError(f"The weights in {weights} do not fit the architecture: {first_line(error)}") from error


def _entries(config: object) -> Iterator[dict[str, Any]]:
    """Every JSON object in a configuration, outermost first."""
    if isinstance(config, dict):
        yield config
        config = list(config.values())
    for child in config if isinstance(config, list) else ():
        yield from _entries(child)


def _check_vocabularies(config: object, files: ModelFiles) -> None:
    """A lookup layer that was given a file's path reads that file again as it loads."""
    for entry in _entries(config):
        if isinstance(path := entry.get("vocabulary"), str):
            file = Path(without_file_scheme(path))
            if file.exists():
                files.checked(file, copy_helps=False)


def _refuse_external_weights(path: Path) -> None:
    """HDF5 can take an array's bytes from any other file, which Keras itself never asks it to."""
    import h5py

    def is_external(group: Any) -> bool:
        if any(isinstance(group.get(name, getlink=True), h5py.ExternalLink) for name in group):
            return True
        return any(isinstance(item, h5py.Dataset) and (item.external or item.is_virtual) for item in group.values())

    with contextlib.ExitStack() as stack:
        sources: list[Any] = [path] if h5py.is_hdf5(path) else []
        if zipfile.is_zipfile(path):
            archive = stack.enter_context(zipfile.ZipFile(path))
            sources += [stack.enter_context(archive.open(name)) for name in archive.namelist() if name.endswith(".h5")]
        for source in sources:
            file = stack.enter_context(h5py.File(source, "r"))
            found = file.visititems(lambda _, item: (isinstance(item, h5py.Group) and is_external(item)) or None)
            if found or is_external(file):
                raise ModelError(
                    f"{path} takes weights from other files, which are not copied. Save it again with Keras."
                )


def _holds_code(config: object) -> bool:
    return any(entry.get("class_name") in _CODE for entry in _entries(config))


def _replace_unloadable(config: object, keras: ModuleType, allow_code: bool) -> dict[str, str]:
    """Puts a stand-in for each layer that holds code or has an unknown class. Gives their classes by layer name."""
    absent = {}
    for model in _entries(config):
        if model.get("class_name") not in _MODELS:
            continue
        model.pop("compile_config", None)
        for layer in model["config"]["layers"] if isinstance(model["config"], dict) else model["config"]:
            if layer["class_name"] in _MODELS:
                continue
            holds_code = not allow_code and _holds_code(layer)
            namesake = next((entry for entry in _entries(layer) if _is_namesake(entry, keras)), None)
            if holds_code or namesake or not _is_known(layer, keras):
                name = layer["config"].get("name") or layer["name"]
                absent[name] = "Lambda" if holds_code else (namesake or layer)["class_name"]
                layer.update(class_name=_ABSENT, config={"name": name, "kind": layer["class_name"]})
                layer.update(
                    {key: value for key, value in {"module": None, "registered_name": _ABSENT}.items() if key in layer}
                )
                layer.pop("build_config", None)
    return absent


def _is_known(layer: dict[str, Any], keras: ModuleType) -> bool:
    name = layer["class_name"]
    operations = ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer", "InstanceMethod", "InstanceProperty")
    return _is_registered(layer, keras) or name in operations or _names_keras(layer) or hasattr(keras.layers, name)


def _is_registered(layer: dict[str, Any], keras: ModuleType) -> bool:
    return bool(keras.utils.get_registered_object(layer.get("registered_name") or layer["class_name"]))


def _names_keras(layer: dict[str, Any]) -> bool:
    return (layer.get("module") or "").partition(".")[0] in ("keras", "tf_keras")


def _is_namesake(entry: dict[str, Any], keras: ModuleType) -> bool:
    """Whether Keras would load a layer of its own in the place of the user's class of the same name.

    An `.h5` file records no module. There it shows in the arguments that Keras's class would have stored, or in a class
    of that name which the program has imported.
    """
    kind = getattr(keras.layers, str(entry.get("class_name")), None)
    if not inspect.isclass(kind) or not isinstance(entry.get("config"), dict):
        return False
    if _names_keras(entry) or _is_registered(entry, keras):
        return False
    arguments = _ALWAYS_STORED.intersection(inspect.signature(kind.__init__).parameters)
    lacks_arguments = not arguments <= entry["config"].keys()
    return bool(entry.get("registered_name")) or lacks_arguments or _has_imported_subclass(kind, keras)


def _has_imported_subclass(kind: type, keras: ModuleType) -> bool:
    """Whether a module of the user's has a subclass of one of Keras's layers that is saved under the same name."""
    return any(
        keras.utils.get_registered_name(subclass) == kind.__name__
        and not is_stock(subclass)
        and getattr(sys.modules.get(subclass.__module__), subclass.__name__, None) is subclass
        for subclass in walk([kind], type.__subclasses__)
    )


def _absent_layer(keras: Any) -> Any:
    class AbsentLayer(keras.layers.Layer):
        @classmethod
        def from_config(cls, config: dict[str, str]) -> Any:
            # A file numbers the weights of layers by class name. Under another name, this one would give up its
            # number, and the next layer of its class would load its weights.
            return type(config["kind"], (cls,), {})(name=config["name"])

        def load_own_variables(self, store: object) -> None:
            pass

        def call(self, inputs: Any, *more: object, **options: object) -> Any:
            return (inputs[0] if isinstance(inputs, list | tuple) else inputs) * 1

    return AbsentLayer


def _unloadable(path: Path, absent: dict[str, str]) -> ModelError:
    name, kind = next(iter(absent.items()))
    if kind == "Lambda":
        problem = f"holds Python code in {name!r}. If you trust the file, let it run (allow_code=True, --allow-code)."
    else:
        problem = (
            f"has the layer {name!r} of class {kind}, which is not Keras's own. Import a module that registers it with "
            "keras.utils.register_keras_serializable (--import), or load the model and pass it to export_model."
        )
    return ModelError(
        f"{path} {problem} If only training needs {show_names(absent)}, as with a loss, export the layer before "
        "(output_layer=, --output-layer)."
    )


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise ModelError(f"{path} does not load as a Keras model: {first_line(error)}") from error


def _form_of(path: Path) -> _Zip | _Hdf5 | _Json:
    if zipfile.is_zipfile(path):
        return _Zip(path)
    with path.open("rb") as file:
        return _Hdf5(path) if file.read(len(_HDF5)) == _HDF5 else _Json(path)
