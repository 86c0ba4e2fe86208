"""One entry of `files`: which files it means, their digest and their archive."""

import contextlib
import hashlib
import os
import re
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from rayform.spec.findings import InvalidValueError

# The head's autoscaler reads all of it again every few seconds.
MAX_BYTES = 256 * 2**20
MAX_FILES = 50_000

_NEVER_SENT = (".git", "__pycache__/", ".DS_Store")
# What google-github-actions/auth writes into a runner's workspace: the means to act as the deployer.
_RUNNER_CREDENTIALS = "gha-creds-*.json"
_CHARACTER_CLASS = re.compile(r"(?<=\[)[^]]+(?=\])")
_RANGE = re.compile(r"([^!^])-(.)")
Rules = tuple[tuple[Path, GitIgnoreSpec], ...]


@dataclass(frozen=True)
class FileSet:
    """Its methods raise ValueError, with the cause and the fix."""

    root: Path
    source: str
    exclude: Sequence[str]
    gitignore: bool
    despite_gitignore: Sequence[str] = ()
    """Names of files."""

    def digest(self) -> str:
        """Digests the names, the contents and the executable bits, which every clone agrees on."""
        total = hashlib.sha256()
        for name, path in self._members():
            if path.is_symlink():
                total.update(os.fsencode(f"{name}\0link\0{path.readlink()}\0"))
            else:
                with path.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
                total.update(os.fsencode(f"{name}\0{_mode(path)}\0{content}\0"))
        return total.hexdigest()[:12]

    def pack(self, archive: Path) -> None:
        with tarfile.open(archive, "w") as tar:
            for name, path in self._members():
                member = tarfile.TarInfo(name)
                if path.is_symlink():
                    member.type, member.linkname = tarfile.SYMTYPE, str(path.readlink())
                    tar.addfile(member)
                else:
                    member.size, member.mode = path.stat().st_size, _mode(path)
                    with path.open("rb") as file:
                        tar.addfile(member, file)

    def _members(self) -> list[tuple[str, Path]]:
        """A source that is a single file has the name "."."""
        root = self.root.resolve()
        members, size = [], 0
        try:
            top = self._top(root)
            above = [folder for folder in reversed(top.parents) if folder.is_relative_to(root)]
            rules = tuple(rule for folder in above for rule in self._rules_in(folder))
            excluded = _patterns([*_NEVER_SENT, *self.exclude, _RUNNER_CREDENTIALS])
            for path in self._walk(top, top, excluded, rules) if top.is_dir() else [top]:
                members.append((path.relative_to(top).as_posix(), path))
                size += path.lstat().st_size
                if size > MAX_BYTES or len(members) > MAX_FILES:
                    limit = f"{MAX_BYTES >> 20} MiB or {MAX_FILES} files"
                    raise InvalidValueError(
                        f"{self.source} holds more than {limit}", "exclude some, and put data in a bucket"
                    )
                if not path.is_symlink() and not os.access(path, os.R_OK):
                    raise PermissionError(13, "Permission denied", str(path))
        except OSError as error:
            raise ValueError(f"{error.filename} cannot be read: {error.strerror}") from None
        if not members:
            raise InvalidValueError(
                f"{self.source} has no file that is not ignored", "check exclude, or set gitignore: false"
            )
        return members

    def _top(self, root: Path) -> Path:
        try:
            top = Path(os.path.realpath(root / self.source, strict=True))
        except (FileNotFoundError, NotADirectoryError):
            raise InvalidValueError(
                f"{self.source} does not exist in the project", "create it, or correct the path"
            ) from None
        if not top.is_dir() and not top.is_file():
            raise InvalidValueError(f"{self.source} is neither a regular file nor a folder", "correct the path")
        return top

    def _walk(self, folder: Path, top: Path, excluded: GitIgnoreSpec, rules: Rules) -> Iterator[Path]:
        rules += self._rules_in(folder)
        for path in sorted(folder.iterdir()):
            is_folder = path.is_dir() and not path.is_symlink()
            end = "/" if is_folder else ""
            verdicts = [spec.check_file(path.relative_to(base).as_posix() + end).include for base, spec in rules]
            ignored = next((verdict for verdict in reversed(verdicts) if verdict is not None), False)
            if (ignored and path.name not in self.despite_gitignore) or excluded.match_file(
                path.relative_to(top).as_posix() + end
            ):
                continue
            if is_folder:
                yield from self._walk(path, top, excluded, rules)
            elif path.is_file() or path.is_symlink():
                yield path

    def _rules_in(self, folder: Path) -> Rules:
        file = folder / ".gitignore"
        if not self.gitignore or not file.is_file():
            return ()
        return ((folder, _patterns(file.read_text("utf-8-sig", "replace").splitlines())),)


def _patterns(lines: Sequence[str]) -> GitIgnoreSpec:
    """Reads them as git does. A pattern that cannot be read matches nothing."""
    readable = []
    for line in lines:
        line = _CHARACTER_CLASS.sub(lambda found: _RANGE.sub(_as_git_reads, found[0]), line)
        with contextlib.suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([line])
            readable.append(line)
    return GitIgnoreSpec.from_lines(readable)


def _as_git_reads(span: re.Match[str]) -> str:
    """A range that runs backwards, such as a-Z, matches its first character alone."""
    return span[0] if span[1] <= span[2] else span[1]


def _mode(path: Path) -> int:
    return 0o755 if path.stat().st_mode & 0o100 else 0o644
