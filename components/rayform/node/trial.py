"""Tries a new spec's set-up commands on a running head, in a home folder that is then thrown away.

The launcher sends this file's text to `python -c`, as the head has the scripts of the old spec and perhaps of an older
release. Standard input has the commands and an archive of the new scripts, as JSON.
"""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def clean_environment(home: str) -> dict[str, str]:
    """This environment without the old spec's variables. It shares uv's settings, cache and Pythons."""
    real = Path.home()
    scripts = [real / ".rayform/env.sh", real / ".rayform-node/secrets.sh"]
    old = set(re.findall(r"export (\w+)=", "".join(path.read_text() for path in scripts if path.exists()))) - {"PATH"}
    return {
        "XDG_CONFIG_HOME": str(real / ".config"),
        "XDG_CACHE_HOME": str(real / ".cache"),
        "XDG_DATA_HOME": str(real / ".local/share"),
        **{name: value for name, value in os.environ.items() if name not in old},
        "RAYFORM_RUNNING_IMAGE": os.environ.get("RAYFORM_IMAGE", ""),
        "HOME": home,
    }


if __name__ == "__main__":
    given = json.load(sys.stdin)
    with tempfile.TemporaryDirectory(prefix="rayform-trial-") as home:
        Path(home, "sent.zip").write_bytes(base64.b64decode(given["archive"]))
        shutil.unpack_archive(Path(home, "sent.zip"), Path(home, ".rayform-node"))
        script = ["bash", "-e", "-c", "\n".join(given["commands"])]
        subprocess.run(script, env=clean_environment(home), cwd=home, stdin=subprocess.DEVNULL)
