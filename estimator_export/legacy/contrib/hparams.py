"""`tf.contrib.training.HParams`."""

import json
import numbers
import re
from collections.abc import Mapping
from typing import Any

from estimator_export.errors import ConfigError

_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}
_ASSIGNMENT = re.compile(r"([A-Za-z][\w.]*)\s*=\s*(?:\[([^\]]*)\]|([^,\[]*))(?:,\s*|\Z)")


class HParams:
    """Hyperparameters as attributes. Each keeps the type of its first value, or of its first list's first item."""

    def __init__(self, hparam_def: None = None, model_structure: object = None, **kwargs: object) -> None:
        if hparam_def:
            raise ConfigError("HParams cannot be read from an HParamDef. Pass the values by name, or use parse_json.")
        self._hparam_types: dict[str, tuple[type, bool]] = {}  # Programs read and pickle it under this name.
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: object) -> None:
        """Adds a hyperparameter."""
        if getattr(self, name, None) is not None:
            raise ConfigError(f"The hyperparameter name {name!r} is taken. To change a value, use set_hparam.")
        is_list = isinstance(value, list | tuple)
        items = value if isinstance(value, list | tuple) else [value]
        if not items:
            raise ConfigError(f"Hyperparameter {name!r} cannot be an empty list, since its first item gives its type.")
        self._hparam_types[name] = type(items[0]), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: object) -> None:
        """Changes a hyperparameter to a value of its type. An unknown name is a `KeyError`."""
        setattr(self, name, self._converted(name, value))

    def del_hparam(self, name: str) -> None:
        """Removes a hyperparameter, if it is there."""
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def parse(self, values: str) -> "HParams":
        """Applies text such as `rate=0.1,layers=[64,32]`, and returns `self`."""
        changes: dict[str, object] = {}
        position = 0
        while position < len(values):
            match = _ASSIGNMENT.match(values, position)
            if not match:
                raise ConfigError(f"Hyperparameters must be name=value or name=[a,b], got {values[position:]!r}.")
            name, items, single = match.groups()
            if name not in self:
                raise ConfigError(f"There is no hyperparameter {name!r}, only {sorted(self._hparam_types)}.")
            if name in changes:
                raise ConfigError(f"Hyperparameter {name!r} is given twice.")
            if items is None:
                changes[name] = self._parsed(name, single)
            else:
                changes[name] = [self._parsed(name, item) for item in re.findall("[^ ,]+", items)]
            position = match.end()
        return self.override_from_dict(changes)

    def parse_json(self, values_json: str) -> "HParams":
        """Applies a JSON object, and returns `self`."""
        return self.override_from_dict(json.loads(values_json))

    def override_from_dict(self, values_dict: Mapping[str, object]) -> "HParams":
        """Changes several hyperparameters, and returns `self`."""
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def set_from_map(self, values_map: Mapping[str, object]) -> "HParams":
        """The older name of `override_from_dict`."""
        return self.override_from_dict(values_map)

    def to_json(
        self, indent: int | str | None = None, separators: tuple[str, str] | None = None, sort_keys: bool = False
    ) -> str:
        """The values as a JSON object."""
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        """The values by name."""
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: object = None) -> Any:
        """One value, or `default`, which must be of the hyperparameter's type."""
        if key not in self:
            return default
        if default is not None:
            self._converted(key, default)
        return getattr(self, key)

    def set_model_structure(self, model_structure: object) -> None:
        """Keeps any object beside the values."""
        self._model_structure = model_structure

    def get_model_structure(self) -> object:
        """The object that is kept beside the values."""
        return self._model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"

    def _parsed(self, name: str, text: str) -> object:
        kind = self._hparam_types[name][0]
        try:
            if kind is not bool:
                return kind(text)
            return _BOOLEANS[text] if text in _BOOLEANS else bool(int(text))
        except (TypeError, ValueError):
            raise ConfigError(f"Hyperparameter {name!r} must be of type {kind.__name__}, got {text!r}.") from None

    def _converted(self, name: str, value: object) -> object:
        kind, is_list = self._hparam_types[name]
        items = value if isinstance(value, list) else [value]
        if is_list != isinstance(value, list) or not all(_fits(kind, item) for item in items):
            expected = f"list[{kind.__name__}]" if is_list else kind.__name__
            raise ConfigError(f"Hyperparameter {name!r} must be of type {expected}, got {value!r}.")
        items = [item if kind in (type(item), type(None)) else kind(item) for item in items]
        return items if is_list else items[0]


def _fits(kind: type, value: object) -> bool:
    """Whether `kind(value)` keeps the value's meaning."""
    if kind is type(None):
        return True
    families: list[Any] = [str | bytes, numbers.Integral, numbers.Number]
    in_family = all(isinstance(value, family) for family in families if issubclass(kind, family))
    return in_family and (kind is bool) == isinstance(value, bool)
