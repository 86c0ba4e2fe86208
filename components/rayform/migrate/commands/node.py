"""What is known and what has been found out while one group's commands are read."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from rayform.core.machines import Machine
from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import Part
from rayform.migrate.versions import ImpliedVersions


@dataclass
class Software:
    """The keys of a group, and those that only `software` has."""

    pip: dict[str, str] = field(default_factory=dict)
    """By the package's name, as a later pin replaces an earlier one."""
    requirements: list[str] = field(default_factory=list)
    apt: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    setup: list[str] = field(default_factory=list)
    host_setup: list[str] = field(default_factory=list)
    run_options: list[str] = field(default_factory=list)
    resources: dict[str, object] = field(default_factory=dict)
    labels: dict[str, object] = field(default_factory=dict)
    object_store_gb: int | None = None
    secrets: list[str] = field(default_factory=list)
    project: dict[str, object] | None = None


@dataclass
class Node:
    notes: ImportNotes
    versions: ImpliedVersions
    mounts: Mapping[str, str]
    """The project's path for each place on the node."""
    user: str
    home: str
    """Where Ray ran. Empty in a container of which that is not known."""
    in_container: bool
    has_own_image: bool
    """Whether the imported group keeps a machine image of the user's own."""
    machine: Machine | None
    has_further_volumes: bool
    software: Software = field(default_factory=Software)
    made_environments: set[str] = field(default_factory=set)
    """By name. One whose name is in another file is "*"."""
    has_started_ray: bool = False
    downloaded_installers: set[str] = field(default_factory=set)
    installs_ray: bool = False
    keeps_pip_in_order: bool = False
    """Once a command that is kept may matter to pip, later packages cannot be installed before it."""
    keeps_apt_in_order: bool = False
    has_updated_apt: bool = False
    in_bashrc: dict[str, str] = field(default_factory=dict)
    """The lines that later commands got from .bashrc, by the variable that each sets."""

    def in_project(self, path: str, folder: str) -> str | None:
        """The project's path for one on the node, if a mount brings it. A relative one starts in `folder`."""
        path = self.from_home(posixpath.join(folder, self.from_home(path)))
        for place, source in self.mounts.items():
            inside = self.from_home(place)
            if f"{posixpath.normpath(path)}/".startswith(f"{inside}/") and "<" not in source:
                return posixpath.normpath(source + posixpath.normpath(path)[len(inside) :])
        return None

    def from_home(self, path: str) -> str:
        """Writes the home folder as /~, so that it joins like any full path."""
        return re.sub(rf"^(~|\$HOME|\$\{{HOME\}}|{re.escape(self.home or '~')})(?=/|$)", "/~", path)


@dataclass
class Item:
    """One item of a list of commands, which had a shell of its own."""

    part: Part
    is_on_the_host: bool
    """Outside the container that the node has."""
    folder: str = "/~"
    has_own_variables: bool = False
    is_guarded: bool = False
    """Whether the step at hand may fail, or not be run, and all is well."""
    lost_last: bool = False
    """Whether nothing stays of the step that was read last."""
    pipes_an_installer: bool = False
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    """What becomes of one command."""

    remark: str = ""
    instead: str | None = None
    """The command that stays in its place. None if the spec's own keys do its work."""
