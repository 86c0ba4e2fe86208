"""A Ray file's mounts, as a spec's `files`."""

import posixpath
import re

from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import Part, SpecKeys, is_placeholder


def files_of(root: Part, home: str, notes: ImportNotes) -> SpecKeys:
    """Each entry is a mapping with its source."""
    patterns = [each.text for each in root["rsync_exclude"].children() if not re.search(r"\.git(/\*\*)?$", each.text)]
    filters = root["rsync_filter"].children()
    for part in (root["rsync_exclude"], root["rsync_filter"]):
        notes.take(part)
    for each in filters if root["file_mounts"] else ():
        if each.text != ".gitignore":
            notes.todo(each, f"only .gitignore is read, so copy the patterns of {each.text} to `exclude` under files")
    honours_gitignore = any(each.text == ".gitignore" for each in filters)
    files: SpecKeys = {}
    for mount in root["file_mounts"].children():
        place = re.sub(rf"^{re.escape(home)}(?=/|$)", "~", mount.name) if home else mount.name
        place, source = posixpath.normpath(place if place.startswith(("/", "~")) else f"~/{place}"), mount.text
        notes.take(mount)
        if re.search(r"(^|/)\.(aws|ssh|netrc|config/gcloud)\b", f"{source}"):
            fix = "grant the nodes their rights with buckets or identity, or use software.secrets"
            notes.todo(mount, f"{posixpath.basename(source.rstrip('/'))} holds credentials, and is not sent; {fix}")
            continue
        if source.startswith(("/", "~")) and not is_placeholder(source):
            notes.remark(mount, "a source must be in the project; copy it there, and fill in its path")
            source = f"<path of {posixpath.basename(source.rstrip('/'))} in the project>"
        if place == "~":
            place = f"~/{posixpath.basename(mount.text.rstrip('/')) or 'project'}"
            notes.todo(mount, f"the home folder itself cannot be a place for files, so they are now in {place}")
        files[place] = {"source": source, "exclude": patterns, "gitignore": None if honours_gitignore else False}
    return files
