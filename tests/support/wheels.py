"""Wheels that hold only their metadata, for tests of what pip does."""

import re
import zipfile


def write_wheel(folder, name, version, requirements=(), python=">=3"):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", f"Requires-Python: {python}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requirements]
    metadata += [f"Provides-Extra: {extra}" for extra in re.findall(r"extra == '(\w+)'", " ".join(requirements))]
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path
