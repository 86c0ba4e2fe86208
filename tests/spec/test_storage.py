import pytest

from rayform.launch.storage import StorageRequest
from rayform.local.storage import FolderStore
from tests.specs import AWS, GCP, LOCAL, SLURM, problems_of, spec_of


@pytest.mark.parametrize(
    ("text", "value"),
    [("true", True), ("yes", True), ("'true'", True), ("False", False), ("", False), ("~/results/", "~/results")],
)
def test_storage_as_people_type_it(tmp_path, text, value):
    (tmp_path / "spec.yaml").write_text(f"name: a\nlocal:\nworkers: {{cpu: {{max: 1}}}}\nstorage: {text}\n")
    assert spec_of(tmp_path / "spec.yaml").storage == value


@pytest.mark.parametrize(
    ("spec", "storage", "expected"),
    [
        (AWS, "gs://results", "s3://my-bucket"),
        (AWS, "results", "s3://my-bucket"),
        (GCP, "s3://results", "gs://my-bucket"),
        (SLURM, "s3://results", "a shared folder"),
        (LOCAL, "results", "a folder such as"),
        (LOCAL, 1, "must be true, false"),
    ],
)
def test_a_place_that_the_target_cannot_use_is_refused(spec, storage, expected):
    (problem,) = problems_of(spec, storage=storage)
    assert expected in problem


def test_a_new_bucket_is_refused_where_rayform_cannot_grant_it():
    (problem,) = problems_of(storage=True, aws={"identity": {"worker_profile": "mine"}})
    assert "storage: an existing instance profile gets no rights" in problem


def test_a_folder_goes_only_when_it_is_empty(home):
    store = FolderStore(StorageRequest(target="local", name="~/results"), {})
    assert store.ensure() == str(home / "results")
    (home / "results/checkpoint").touch()
    assert (store.remove_if_empty(), store.exists()) == (False, True)
    (home / "results/checkpoint").unlink()
    assert (store.remove_if_empty(), store.exists()) == (True, False)
