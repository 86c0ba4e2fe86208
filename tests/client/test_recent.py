from types import SimpleNamespace

import pytest

from rayform.client.recent import open_cluster
from rayform.client.state import SavedCluster
from rayform.launch.request import Secrets
from rayform.launch.workspace import Workspace


@pytest.fixture
def exports(home, monkeypatch):
    """Opens the cluster, and says whether the stack had to be exported."""
    monkeypatch.delenv("PULUMI_HOME", raising=False)

    def run(stack="dev", head="i-1", **credentials):
        exported = []

        def export():
            exported.append(True)
            return SavedCluster(
                "{}", Secrets(auth_token="THE-TOKEN", variables={"A": "THE-SECRET"}, credentials=credentials)
            )

        def connect(saved):
            Workspace("train").write_secrets(saved.secrets)
            return SimpleNamespace(name="train", up_to_date_head=lambda: head, token=saved.secrets.auth_token)

        assert open_cluster({"stack": stack}, export, connect).token == "THE-TOKEN"
        return bool(exported)

    return run


def test_a_stack_is_exported_again_for_another_selection_head_or_spec(exports, home):
    assert [exports(), exports(), exports(stack="prod"), exports(head="i-2"), exports(head=None)] == [
        True,
        False,
        True,
        True,
        True,
    ]
    (home / ".pulumi/workspaces").mkdir(parents=True)
    (home / ".pulumi/workspaces/a.json").write_text('{"stack": "other"}')
    assert exports(head="i-2")


def test_no_secret_is_remembered(exports, home):
    assert [exports(secret_key="THE-KEY"), exports(profile="a"), exports()] == [True, True, False]
    assert "THE-" not in "".join(each.read_text() for each in home.glob(".rayform/*/recent-*"))
