from pathlib import Path

from rayform.launch.workspace import Workspace
from tests.launch.fakes import SECRETS, request_of
from tests.specs import AWS


def test_every_file_that_the_config_names_is_written_and_private(home):
    request = request_of(AWS)
    workspace = Workspace(request.cluster)
    workspace.write(request, SECRETS)
    named = [Path(path).expanduser() for path in request.config["file_mounts"].values()]
    named.append(Path(request.config["auth"]["ssh_private_key"]).expanduser())
    assert {path.name: path.stat().st_mode & 0o77 for path in named if path.is_file()} == {
        "auth_token": 0,
        "ssh_key": 0,
    }
    assert all(path.exists() for path in named)
    assert workspace.root.stat().st_mode & 0o77 == 0
