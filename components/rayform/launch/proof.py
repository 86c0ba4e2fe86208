"""Proves what can be proved of a new spec, while the nodes that it would replace are still there.

Whatever cannot be found out, for want of a right or of an answer, counts as sound.
"""

import base64
import json
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from rayform.core.errors import LaunchError
from rayform.core.plan import Proof
from rayform.launch.fleet import Fleet, Node
from rayform.launch.head_client import HeadClient, HeadError
from rayform.launch.process import set_up_failure
from rayform.launch.registry import why_not_pullable
from rayform.launch.request import Request, Secrets
from rayform.launch.workspace import write_scripts_and_software

# The new nodes may have what the old head lacks, such as git or a compiler from `apt`.
_SAYS_NOTHING = re.compile(
    r"Git executable not found|Failed to build|Failed to download http\S+/cpython|No space left|is the disk full"
)
_TRIAL_SECONDS = 15 * 60


def prove(request: Request, secrets: Secrets, new_fleet: Fleet, fleet: Fleet, head: Node) -> None:
    if proof := request.proof:
        _refuse(
            *_quotas(proof, new_fleet), *_images(proof, new_fleet), *_packages(request, proof, secrets, fleet, head)
        )


def prove_images(request: Request, fleet: Fleet) -> None:
    if request.proof:
        _refuse(*_images(request.proof, fleet))


def _refuse(*problems: str) -> None:
    if problems:
        listed = "".join(f"\n  {problem}" for problem in problems)
        raise LaunchError(f"the new nodes could not start:{listed}\nNo node was touched.")


def _quotas(proof: Proof, fleet: Fleet) -> Iterator[str]:
    limits = fleet.quotas(proof.quotas.keys())
    for name, needed in proof.quotas.items():
        if needed > limits.get(name, needed):
            yield (
                f"the head and the minimum workers need {needed} of the quota {name}, whose limit is"
                f" {limits[name]:.0f}; ask for more, or choose fewer or smaller machines"
            )


def _images(proof: Proof, fleet: Fleet) -> Iterator[str]:
    for image, is_in_the_cloud in proof.images.items():
        login = fleet.registry_login(image) if is_in_the_cloud else None
        if (login or not is_in_the_cloud) and (reason := why_not_pullable(image, login)):
            yield f"the image {image} {reason}"


def _packages(request: Request, proof: Proof, secrets: Secrets, fleet: Fleet, head: Node) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        write_scripts_and_software(Path(folder, "sent"), proof.software, request.outline.fingerprint, secrets)
        archive = Path(shutil.make_archive(f"{folder}/sent", "zip", Path(folder, "sent"))).read_bytes()
    given = json.dumps({"archive": base64.b64encode(archive).decode(), "commands": proof.commands})
    command = f"python -I -c {shlex.quote((files('rayform.node') / 'trial.py').read_text())}"
    try:
        output = HeadClient(fleet, head, patient=False).run(command, _TRIAL_SECONDS, given)
    except HeadError:
        return
    if (failure := set_up_failure(output)) and not _SAYS_NOTHING.search(failure):
        yield failure
