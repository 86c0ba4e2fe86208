"""The real pyarrow, making the calls of Ray Data and Ray Train, against the policies that the stack sets."""

import datetime
import threading

import pyarrow
import pytest
from pyarrow import fs, parquet
from werkzeug.serving import make_server

from rayform import RayCluster
from rayform.spec.load import merge
from tests.rig.gcp_storage import CloudStorage
from tests.specs import GCP

PLACES = ["data", "data/runs", "data/team/ml/runs"]


@pytest.fixture
def storage():
    storage = CloudStorage(admin="owner")
    storage.add_bucket("data")
    server = make_server("127.0.0.1", 0, storage, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    storage.address = f"127.0.0.1:{server.port}"
    yield storage
    server.shutdown()


@pytest.fixture
def worker_with(cloud, storage):
    """Deploys a spec, and returns Cloud Storage as its workers see it."""

    def deploy(**changes):
        outputs = cloud.run(lambda: RayCluster("ray", merge(GCP, changes)).outputs)
        for grant in cloud.inputs("BucketIAMMember").values():
            bindings = storage.buckets[grant["bucket"]].policy.setdefault("bindings", [])
            bindings.append(grant | {"members": [grant["member"]]})
        return fs.GcsFileSystem(
            access_token=outputs["worker_service_account"],
            credential_token_expiration=datetime.datetime.now() + datetime.timedelta(hours=1),
            scheme="http",
            endpoint_override=storage.address,
            retry_time_limit=datetime.timedelta(seconds=2),
        )

    return deploy


def files_below(gcs, folder):
    return [each.path for each in gcs.get_file_info(fs.FileSelector(folder, recursive=True)) if each.is_file]


@pytest.mark.parametrize("place", PLACES)
def test_ray_data_reads_the_granted_folder(storage, worker_with, place):
    storage.buckets["data"].objects[f"{place}/a.txt".removeprefix("data/")] = b"text", {}
    gcs = worker_with(buckets={"read": [place]})
    assert gcs.get_file_info(place).type == fs.FileType.Directory
    assert [gcs.open_input_stream(path).read() for path in files_below(gcs, place)] == [b"text"]
    with pytest.raises(OSError, match=r"storage\.objects\.create"):
        gcs.open_output_stream(f"{place}/b.txt")


@pytest.mark.parametrize("place", PLACES)
def test_ray_data_writes_parquet_into_the_granted_folder_and_reads_it_back(worker_with, place):
    gcs, table = worker_with(buckets={"write": [place]}), pyarrow.table({"token": [1, 2, 3]})
    if gcs.get_file_info(place).type == fs.FileType.NotFound:
        gcs.create_dir(place)
    parquet.write_table(table, f"{place}/0.parquet", filesystem=gcs)
    assert parquet.read_table(place, filesystem=gcs) == table


@pytest.mark.parametrize("place", PLACES)
def test_ray_train_keeps_checkpoints_in_an_empty_storage(worker_with, place, tmp_path):
    gcs, run = worker_with(storage=f"gs://{place}"), f"{place}/run"
    (tmp_path / "weights").write_text("1")
    for _ in range(2):  # The second run finds the first one's files.
        gcs.create_dir(run)
        gcs.open_output_stream(f"{run}/.validate_storage_marker").close()
        gcs.create_dir(f"{run}/checkpoint")
        fs.copy_files(str(tmp_path), f"{run}/checkpoint", destination_filesystem=gcs)
    gcs.move(f"{run}/checkpoint/weights", f"{place}/best")
    gcs.delete_dir(f"{run}/checkpoint")
    assert files_below(gcs, place) == [f"{place}/best", f"{run}/.validate_storage_marker"]


@pytest.mark.parametrize("key", ["team/secret", "team/ml-private/secret", "team/mlx", "other"])
def test_a_prefix_opens_no_object_beside_it(storage, worker_with, key):
    storage.buckets["data"].objects[key] = b"secret", {}
    gcs = worker_with(buckets={"write": ["data/team/ml"]})
    for act in (gcs.open_input_file, gcs.open_output_stream, gcs.delete_file):
        with pytest.raises(OSError, match=r"does not have storage\.objects"):
            act(f"data/{key}")
