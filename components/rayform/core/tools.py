"""Programs that the user's machine needs. A table of tools maps each program to how to get it."""

import shutil
from collections.abc import Mapping

SSH_TOOLS = {"ssh": "install the OpenSSH client", "rsync": "install it with your package manager"}


def missing(tools: Mapping[str, str]) -> list[str]:
    return [f"{tool} is not on the PATH; {fix}" for tool, fix in tools.items() if not shutil.which(tool)]
