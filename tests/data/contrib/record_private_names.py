"""Writes legacy/old_names/private_names.json from the real packages' sources. Nothing is imported from them.

    python record_private_names.py SITE_PACKAGES_OF_1.15.5 SITE_PACKAGES_OF_2.15
"""

import ast
import json
import sys
from pathlib import Path

from estimator_export.legacy.old_names import contrib_paths, estimator_paths, unavailable

ESTIMATOR = "tensorflow_estimator.python.estimator."
# The only classes of two modules that serve real TPUs, and that libraries import beside the ones that they use.
PUBLIC = {"ErrorRendezvous", "TPUContext"}


def plain_value(node):
    """A number or a single word. For anything else, `None`."""
    try:
        value = ast.literal_eval(node)
    except ValueError:
        return None
    is_word = isinstance(value, str) and len(value.split()) == 1
    return value if is_word or isinstance(value, int | float) else None


def defined(file):
    found = {}
    for node in ast.parse(file.read_bytes()).body if file.is_file() else []:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = None
        elif isinstance(node, ast.Assign):
            found.update({one.id: plain_value(node.value) for one in node.targets if isinstance(one, ast.Name)})
    return {name: value for name, value in found.items() if name in PUBLIC or (name[0] == "_" and name[1:2] not in "_")}


old, new = map(Path, sys.argv[1:])
recorded = {}
for module, table in {**estimator_paths.modules(), **contrib_paths.modules()}.items():
    file = module.replace(".", "/") + ".py"
    if module.startswith(ESTIMATOR):
        key, found = "estimator." + module.removeprefix(ESTIMATOR), {**defined(old / file), **defined(new / file)}
    elif module.startswith("tensorflow.contrib."):
        key, found = module.removeprefix("tensorflow."), defined(old / file.replace("tensorflow", "tensorflow_core", 1))
    else:
        continue
    if isinstance(table, dict) and (lacking := {name: found[name] for name in sorted(found) if name not in table}):
        recorded[key] = lacking
lines = [f" {json.dumps(module)}: {json.dumps(recorded[module])}" for module in sorted(recorded)]
Path(unavailable.__file__).with_name("private_names.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
