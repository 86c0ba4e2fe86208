"""Small Python packages for tests."""

import os
import zipfile

BUILD_SYSTEM = '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n'


def write_wheel(folder, name, version, requires=(), megabytes=0):
    """Its module has nothing but its `version`, and its command NAME-version prints that."""
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        f"{name}.py": f"version = '{version}'\nshow = lambda: print(version)",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name}-version = {name}:show\n",
        f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires), ""]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files |= {f"{name}_data/{number}.bin": os.urandom(10**6) for number in range(megabytes)}
    files[f"{info}/RECORD"] = "".join(f"{each},,\n" for each in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(path, "w") as wheel:
        for each, text in files.items():
            wheel.writestr(each, text)
    return path


def write_project(folder, name, table="", code=""):
    """`table` goes on from the project's name and version."""
    (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / name / "__init__.py").write_text(code)
    (folder / "pyproject.toml").write_text(f'[project]\nname = "{name}"\nversion = "1"\ndescription = ""\n{table}')
