"""Modules that exist only as tables of names, and the finder that lets `import` reach them."""

import importlib
import importlib.abc
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from estimator_export.legacy.dotted_names import is_under
from estimator_export.legacy.imports import refused_imports
from estimator_export.legacy.old_names import advice, contrib_paths, estimator_paths, unavailable

CONTRIB = "tensorflow.contrib"
EXAMPLES = "tensorflow.examples"


class _TableModule(ModuleType):
    """A package whose names are looked up, on first use, as `pkgutil.resolve_name` spells them."""

    def __init__(self, name: str, targets: dict[str, str]) -> None:
        super().__init__(name)
        self.__spec__ = ModuleSpec(name, FINDER, is_package=True)
        self.__path__ = []
        self.__all__ = [name for name in targets if not name.startswith("_")]
        self.__targets = targets
        self.__stand_ins: dict[str, unavailable.Unavailable] = {}

    def __getattr__(self, name: str) -> object:
        path = f"{self.__name__}.{name}"
        if name in self.__targets:
            setattr(self, name, pkgutil.resolve_name(self.__targets[name]))
            return vars(self)[name]
        if FINDER.knows(path):
            return importlib.import_module(path)
        if name.startswith("__"):
            raise AttributeError(name)
        if name in (recorded := unavailable.in_module(self.__name__)):
            value = recorded[name]
            return self.__stand_ins.setdefault(name, unavailable.Unavailable(path)) if value is None else value
        error = advice.MissingNameError(advice.for_lacking(path))
        error.path = path
        raise error

    def __dir__(self) -> list[str]:
        return [*self.__targets, *FINDER.children(self.__name__)]


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers for every module at or below the roots that it serves."""

    def __init__(self) -> None:
        self.serves_estimator = False
        self._roots: list[str] = []
        self._modules: estimator_paths.Modules = {}

    def serve_estimator(self) -> None:
        """Takes over every path of tf.estimator, from the real one too."""
        if not self.serves_estimator:
            self.serves_estimator = True
            self._serve(estimator_paths.ROOTS, estimator_paths.modules())
            for name in [name for name in sys.modules if is_under(name, *estimator_paths.ROOTS)]:
                del sys.modules[name]

    def serve_tf1(self) -> None:
        """Adds `tensorflow.contrib` and `tensorflow.examples`."""
        if not self.knows(CONTRIB):
            self._serve([CONTRIB, EXAMPLES], contrib_paths.modules())
            # Importing it would make it an attribute of the real module, by which libraries recognise 1.x.
            sys.modules[CONTRIB] = self._module(CONTRIB)

    def knows(self, name: str) -> bool:
        """Whether `name` is a module of ours."""
        return name in self._modules

    def children(self, name: str) -> list[str]:
        """The short names of the modules directly below one."""
        return [child for parent, _, child in (path.rpartition(".") for path in self._modules) if parent == name]

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if self.knows(fullname):
            return ModuleSpec(fullname, self, is_package=True)
        if not is_under(fullname, *self._roots):
            return None
        # Python would search the folder of the module that stands in.
        parent, _, name = fullname.rpartition(".")
        if name in dir(sys.modules.get(parent)):
            raise ModuleNotFoundError(f"{advice.short(fullname)} is not a module.", name=fullname)
        raise refused_imports.noted(ModuleNotFoundError(advice.for_lacking(fullname), name=fullname))

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._module(module.__name__)

    def _module(self, name: str) -> ModuleType:
        source = self._modules[name]
        return importlib.import_module(source) if isinstance(source, str) else _TableModule(name, source)

    def _serve(self, roots: list[str], modules: estimator_paths.Modules) -> None:
        self._roots += roots
        self._modules.update(modules)
        for name in modules:
            parent = name.rpartition(".")[0]
            while is_under(parent, *roots):
                self._modules.setdefault(parent, {})
                parent = parent.rpartition(".")[0]


FINDER = _Finder()
