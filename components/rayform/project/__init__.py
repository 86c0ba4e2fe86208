"""The files in the user's project that a spec names: checked at preview, packed at launch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rayform.core.plan import Contents
from rayform.core.versions import DEFAULT_PYTHON
from rayform.node.messages import ClusterMetadata
from rayform.project.files import FileSet
from rayform.project.ray_extras import check_extras
from rayform.project.requirements import flatten, refuse_another_ray
from rayform.spec import ClusterSpec, Finding, Key, group_key
from rayform.spec.findings import finding_from
from rayform.spec.software import Additions


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def around(cls, path: Path) -> "Project":
        """The Pulumi project that holds `path`, or else the current folder."""
        folders = path.resolve().parents
        return cls(next((folder for folder in folders if (folder / "Pulumi.yaml").exists()), Path.cwd()))

    def read(self, spec: ClusterSpec, ray_version: str) -> tuple[Contents, list[Finding]]:
        findings: list[Finding] = []
        files, requirements = {}, {}
        for target, entry in spec.files.items():
            try:
                files[target] = FileSet(self.root, **entry.model_dump()).digest()
            except ValueError as error:
                findings.append(finding_from(("files", target), error))

        parts = {("software",): spec.software} | {group_key(name): group for name, group in spec.groups.items()}
        for key, part in parts.items():
            for index, line in enumerate(part.pip):
                try:
                    refuse_another_ray(line, ray_version)
                except ValueError as error:
                    findings.append(finding_from((*key, "pip", index), error))
            for index, path in enumerate(part.requirements):
                try:
                    requirements[path] = flatten(self.root, path, ray_version)
                except ValueError as error:
                    findings.append(finding_from((*key, "requirements", index), error))
        for name, group in spec.groups.items():
            lines = _requirement_lines(("software",), spec.software, requirements)
            lines |= _requirement_lines(group_key(name), group, requirements)
            findings += check_extras(lines, spec.software.python or DEFAULT_PYTHON)
        return Contents(files, requirements), findings

    def pack(self, metadata: ClusterMetadata, folder: Path) -> None:
        """Writes what a rendered config's metadata lists into the folder that goes to the nodes."""
        for name in ("files", "requirements"):
            (folder / name).mkdir()
        for entry in metadata.files:
            file_set = FileSet(self.root, entry.source, entry.exclude, entry.gitignore)
            file_set.pack(folder / "files" / entry.archive)
        (folder / "files" / "index.json").write_text(json.dumps([entry.model_dump() for entry in metadata.files]))
        for name, text in self.requirement_files(metadata.requirements, metadata.ray).items():
            (folder / name).write_text(text)

    def requirement_files(self, digests: Mapping[str, str], ray_version: str) -> dict[str, str]:
        """Flattens the files with these paths, and returns each text by its path in the folder that nodes get."""
        return {
            f"requirements/{name}.{suffix}": "".join(f"{line}\n" for line in lines)
            for path, name in digests.items()
            for suffix, lines in flatten(self.root, path, ray_version).items()
        }


def _requirement_lines(key: Key, part: Additions, files: dict[str, dict[str, list[str]]]) -> dict[Key, list[str]]:
    lines: dict[Key, list[str]] = {(*key, "pip", index): [line] for index, line in enumerate(part.pip)}
    for index, path in enumerate(part.requirements):
        lines[*key, "requirements", index] = [line for listed in files.get(path, {}).values() for line in listed]
    return lines
