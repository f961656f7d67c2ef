"""A module of TensorFlow as one importer sees it."""

import sys
from types import ModuleType

UNVERSIONED = frozenset({"compat", "compiler", "contrib", "core", "python", "tools"})


class View(ModuleType):
    """Another module, with a few names changed."""

    def __init__(self, name: str, base: ModuleType, **changed: object) -> None:
        super().__init__(name, base.__doc__)
        vars(self).update(changed, __spec__=base.__spec__, _View__base=base)

    def __getattr__(self, name: str) -> object:
        try:
            return getattr(self.__base, name)
        except AttributeError:
            if name in UNVERSIONED and f"{self.__name__}.{name}" in sys.modules:
                return sys.modules[f"{self.__name__}.{name}"]
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}") from None

    def __dir__(self) -> list[str]:
        return [*dir(self.__base), *vars(self)]
