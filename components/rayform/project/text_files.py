"""Reads a text file of the project. Errors are ValueErrors that name the file."""

import json
import stat
from pathlib import Path

from rayform.spec.findings import InvalidValueError


def read_text(root: Path, name: str, max_mib: int) -> str:
    try:
        found = (root / name).stat()
        if not stat.S_ISREG(found.st_mode):
            raise ValueError(f"{name} is not a regular file")
        if found.st_size > max_mib << 20:
            raise ValueError(f"{name} is larger than the limit of {max_mib} MiB")
        data = (root / name).read_bytes()
        return data.decode(json.detect_encoding(data))  # PowerShell saves UTF-16.
    except OSError as error:
        raise ValueError(f"{name} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidValueError(f"{name} is not UTF-8 text", "save it as UTF-8") from None
