"""The files in the user's project that a spec names: checked at preview, packed at launch."""

import contextlib
import copy
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from rayform.core.plan import Contents
from rayform.core.versions import DEFAULT_PYTHON, launcher_ray_version
from rayform.node import atomic
from rayform.node.messages import Fingerprint, SoftwareToSend, SyncedFiles
from rayform.project import versions
from rayform.project.files import FileSet
from rayform.project.ray_extras import check_extras
from rayform.project.requirements import LOCAL_FOLDER, Listed, flatten
from rayform.project.uv_project import UvProjectFiles
from rayform.spec import ClusterSpec, Finding, Key, group_key
from rayform.spec.findings import InvalidValueError, finding_from
from rayform.spec.software import Additions

# A folder that is installed may be the Pulumi project itself.
_NOT_INSTALLED = (".venv", ".pulumi", "Pulumi.*.yaml")
_ALWAYS_SENT = ("pyproject.toml", "uv.lock")


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def around(cls, path: Path) -> "Project":
        """The Pulumi project that holds `path`, or else the current folder."""
        folders = path.resolve().parents
        return cls(next((folder for folder in folders if (folder / "Pulumi.yaml").exists()), Path.cwd()))

    def read(self, spec: ClusterSpec) -> tuple[Contents, list[Finding]]:
        findings: list[Finding] = []

        @contextlib.contextmanager
        def at(*key: str | int) -> Iterator[None]:
            try:
                yield
            except ValueError as error:
                findings.append(finding_from(key, error))

        sources: dict[str, str] = {}
        files, requirements, project = {}, {}, None
        for target, entry in spec.files.items():
            with at("files", target):
                files[target] = FileSet(self.root, **entry.model_dump()).digest()
        parts = {("software",): spec.software} | {group_key(name): group for name, group in spec.groups.items()}
        for key, part in parts.items():
            for index, path in enumerate(part.requirements):
                with at(*key, "requirements", index):
                    requirements[path] = flatten(self.root, path)
                    sources |= self._sources_in(requirements[path]["txt"], spec)
        if wanted := spec.software.project:
            with at("software", "project"):
                read = UvProjectFiles(self.root, wanted)
                sources[wanted.path], project = self._source(wanted.path).digest(), read

        listed = {key: _listed(key, part, requirements) for key, part in parts.items()}
        everything = {key: lines for each in listed.values() for key, lines in each.items()}
        chosen, problems = versions.choose(spec, everything, project)
        # We know the extras of the Ray that is installed here, and of no other.
        for name in spec.groups if chosen.ray == launcher_ray_version() else ():
            lines = {**listed["software",], **listed[group_key(name)]}
            findings += check_extras(lines, chosen.python or DEFAULT_PYTHON)
        for_nodes = project.for_nodes(sources[wanted.path]) if project and wanted else None
        return Contents(files, requirements, sources, for_nodes, chosen), findings + problems

    def compare(self, files: list[SyncedFiles], software: SoftwareToSend | None) -> dict[str, bool]:
        """Says of each path that was sent whether it is still the same. Those that are not here are left out."""
        sent = [(FileSet(self.root, each.source, each.exclude, each.gitignore), each.digest) for each in files]
        sent += [(self._source(path), digest) for path, digest in (software.sources if software else {}).items()]
        found: dict[str, bool] = {}
        for each, digest in sent:
            if (self.root / each.source).exists():
                try:
                    found[each.source] = found.get(each.source, True) and each.digest() == digest
                except ValueError:  # It could be read when it was sent.
                    found[each.source] = False
        return found

    def pack_files(self, entries: list[SyncedFiles], folder: Path) -> None:
        """Writes the spec's `files` into the folder that goes to the nodes."""
        (folder / "files").mkdir()
        for entry in entries:
            FileSet(self.root, entry.source, entry.exclude, entry.gitignore).pack(folder / "files" / entry.archive)
        (folder / "files" / "index.json").write_text(json.dumps([entry.model_dump() for entry in entries]))

    def pack_software(
        self, software: SoftwareToSend, fingerprint: Fingerprint, secrets: Mapping[str, str], folder: Path
    ) -> None:
        """Writes the recipe there, with the secrets and the lines of each requirements file, and the sources."""
        recipe = copy.deepcopy(software.recipe)
        recipe.digests, recipe.secrets = fingerprint.software, dict(secrets)
        for name, part in {"": recipe.shared, **recipe.groups}.items():
            for lines in (flatten(self.root, path) for path in software.requirements.get(name, ())):
                part.requirements += [_with_digest(line, software.sources) for line in lines["txt"]]
                part.constraints += lines["constraints"]
        atomic.write_text(folder / "recipe.json", json.dumps(asdict(recipe)))
        (folder / "sources").mkdir()
        for path, digest in software.sources.items():
            self._source(path).pack(folder / "sources" / f"{digest}.tar")

    def _source(self, path: str) -> FileSet:
        return FileSet(self.root, path, _NOT_INSTALLED, gitignore=True, despite_gitignore=_ALWAYS_SENT)

    def _sources_in(self, lines: list[str], spec: ClusterSpec) -> dict[str, str]:
        paths = [found["path"].removeprefix("./") for found in map(LOCAL_FOLDER.fullmatch, lines) if found]
        if paths and spec.slurm:
            fix = "install it in slurm.venv.setup, and export with `uv export --no-emit-local`"
            raise InvalidValueError(f"it lists the folder {paths[0]}, which is not sent to a Slurm job", fix)
        # The members of a workspace go with its root, where uv looks for them.
        return {path: self._source(path).digest() for path in paths if _outermost(path, paths) == path}


def _with_digest(line: str, sources: Mapping[str, str]) -> str:
    if not (found := LOCAL_FOLDER.fullmatch(line)):
        return line
    source = _outermost(found["path"], sources)
    inside = os.path.normpath(f"{sources[source]}/{os.path.relpath(found['path'], source)}")
    return f"{found['editable'] or ''}./{inside}{found['rest']}"


def _outermost(path: str, folders: Iterable[str]) -> str:
    around = [folder for folder in folders if not os.path.relpath(path, folder).startswith("..")]
    return max(around, key=lambda folder: len(Path(os.path.relpath(path, folder)).parts))


def _listed(key: Key, part: Additions, files: dict[str, dict[str, list[str]]]) -> Listed:
    lines: dict[Key, list[str]] = {(*key, "pip", index): [line] for index, line in enumerate(part.pip)}
    for index, path in enumerate(part.requirements):
        lines[*key, "requirements", index] = [line for listed in files.get(path, {}).values() for line in listed]
    return lines
