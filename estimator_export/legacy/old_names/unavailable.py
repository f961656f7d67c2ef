"""Old private names that are not provided. A library may read one as it is imported, and fails only if it uses it.

`private_names.json` lists them by module, each with its value if that was a number or a word.
`tests/data/contrib/record_private_names.py` writes it.
"""

import functools
import json
from pathlib import Path
from typing import NoReturn

from estimator_export.errors import ConfigError
from estimator_export.legacy.old_names import advice

_ESTIMATOR_SPELLINGS = {
    "tensorflow_estimator.python.estimator.": "estimator.",
    "tensorflow.python.estimator.": "estimator.",
    "tensorflow.python.tpu.": "estimator.tpu.",
    "tensorflow.contrib.tpu.python.tpu.": "estimator.tpu.",
    "tensorflow.contrib.": "contrib.",
}


class Unavailable:
    """Stands for a name. It can be stored, passed on and derived from; any other use raises the alternative."""

    __path = ""  # `copy` asks an object for names before it has its attributes.

    def __init__(self, path: str) -> None:
        self.__path = path

    def __refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise ConfigError(advice.for_lacking(self.__path))

    __call__ = __bool__ = __str__ = __format__ = __int__ = __float__ = __index__ = __refuse
    __len__ = __iter__ = __contains__ = __getitem__ = __lt__ = __le__ = __gt__ = __ge__ = __refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __or__ = __ror__ = __refuse

    def __eq__(self, other: object) -> bool:
        return other is self or self.__refuse()

    def __hash__(self) -> int:
        return id(self)

    def __getattr__(self, name: str) -> NoReturn:
        raise advice.MissingNameError(advice.for_lacking(self.__path))

    def __repr__(self) -> str:
        return f"<{self.__path}, which is not provided>"

    def __instancecheck__(self, instance: object) -> bool:
        return False  # None can have been made.

    def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[type, ...]:
        return (type(self.__path.rpartition(".")[2], (), {"__new__": self.__refuse}),)


def in_module(module: str) -> dict[str, object]:
    """The recorded names of an old module, each with its value or with `None`."""
    for start, short in _ESTIMATOR_SPELLINGS.items():
        if module.startswith(start):
            return _recorded().get(short + module.removeprefix(start), {})
    return {}


@functools.cache
def _recorded() -> dict[str, dict[str, object]]:
    return json.loads(Path(__file__).with_name("private_names.json").read_bytes())
