"""Ray's libraries on the README's cluster, with smaller machines. S3 judges each request by the node's role."""

import gzip
import io
import re
import threading
from types import SimpleNamespace

import pyarrow.parquet
import pytest
import yaml

from tests.rig.paths import REPOSITORY
from tests.rig.project import eventually

pytestmark = [pytest.mark.aws, pytest.mark.workloads, pytest.mark.extended]

README_SPEC = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)[1])
SMALLER = {
    "head": {"machine": "m6i.large"},
    "workers": {"shuffle": {"machine": "m6i.large", "max": 2}, "gpu": {"max": 0}},
    "launch_timeout": "8m",
}
# tiktoken downloads its own encodings. It finds this one, whose tokens are bytes, in the job's folder.
BYTE_ENCODING = """
ENCODING_CONSTRUCTORS = {"bytes": lambda: {
    "name": "bytes", "pat_str": ".+", "mergeable_ranks": {bytes([b]): b for b in range(256)}, "special_tokens": {},
}}
"""


@pytest.fixture(scope="module")
def cluster(aws, aws_project):
    s3 = aws.client("s3", "us-east-1")
    for bucket in ("commoncrawl", "my-tokens"):
        s3.create_bucket(Bucket=bucket)
    project = aws_project("dev", README_SPEC, SMALLER)
    project.up()
    outputs = project.outputs()

    def submit(folder, *command):
        return project.rayform("submit", f"--working-dir=examples/{folder}", "--", "python", *command)

    def keys(url):
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        return [each["Key"] for each in s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])]

    yield SimpleNamespace(project=project, s3=s3, submit=submit, keys=keys, storage=outputs["storage_url"])
    project.destroy()


def test_ray_data_tokenizes_and_shuffles_every_row_from_one_bucket_into_a_prefix_of_another(aws, cluster):
    lines = [f"line {number:04} of the corpus" for number in range(2000)]
    for part in range(8):
        text = "\n".join(lines[part * 250 : (part + 1) * 250])
        cluster.s3.put_object(Bucket="commoncrawl", Key=f"text/{part}.txt.gz", Body=gzip.compress(text.encode()))
    plugins = cluster.project.folder / "examples/tokenize/tiktoken_ext"
    plugins.mkdir()
    (plugins / "byte_encoding.py").write_text(BYTE_ENCODING)

    writers, may_go_on, target = set(), threading.Event(), "s3://my-tokens/run-7"

    def slow_until_both_workers_write(call):
        """The corpus is so small that one worker could write all of it before the other had begun."""
        if call.action.startswith(("PUT /my-tokens/", "POST /my-tokens/")) and ".parquet" in call.action:
            writers.add(call.source)
            if len(writers) == 1:
                may_go_on.wait(60)
            may_go_on.set()

    with aws.failing(slow_until_both_workers_write):
        options = ["--encoding=bytes", "--blocks=8"]
        output = cluster.submit("tokenize", "tokenize_corpus.py", "s3://commoncrawl/text", target, *options)
    assert f"Wrote 2000 rows to {target}" in output
    files = [
        cluster.s3.get_object(Bucket="my-tokens", Key=key) for key in cluster.keys(target) if key.endswith(".parquet")
    ]
    tables = [pyarrow.parquet.read_table(io.BytesIO(each["Body"].read())) for each in files]
    written = [bytes(tokens).decode() for table in tables for tokens in table["tokens"].to_pylist()]
    assert sorted(written) == lines
    assert written[:100] != sorted(written[:100])
    assert len(writers) == 2


def test_ray_tune_runs_trials_on_both_workers_and_keeps_their_results(cluster):
    assert "Best x: 3, from 4 trials on 2 nodes" in cluster.submit("libraries", "tune.py")
    assert sum(key.endswith("/result.json") for key in cluster.keys(f"{cluster.storage}/search")) == 4


def test_ray_train_resumes_from_a_checkpoint_under_a_granted_prefix(cluster):
    path = "--storage-path=s3://my-tokens/run-7"
    assert "Ran epochs 1 to 2; the weight is 2.25" in cluster.submit("libraries", "train.py", path, "--epochs=2")
    assert "Ran epochs 3 to 3; the weight is 2.625" in cluster.submit("libraries", "train.py", path, "--epochs=3")
    saved = cluster.keys("s3://my-tokens/run-7/descent")
    assert sum(key.endswith("/state.json") for key in saved) == 1
    cluster.s3.delete_objects(Bucket="my-tokens", Delete={"Objects": [{"Key": key} for key in saved]})


def test_ray_serve_answers_a_request(cluster):
    assert "Answer: {'words': 6}" in cluster.submit("libraries", "serve.py")


@pytest.mark.daily
def test_the_helpers_that_the_libraries_leave_behind_are_not_work(cluster):
    cluster.project.python_on_head("result = ray.data.range(2).map(lambda row: row).count()")
    assert eventually(lambda: cluster.project.status()["work"] == [], 30)


def test_a_worker_can_write_in_the_storage_and_its_prefix_and_nowhere_else(cluster):
    seen = cluster.project.python_on_head("""
        def attempts():
            import boto3
            def put(bucket, key):
                try:
                    return bool(boto3.client("s3").put_object(Bucket=bucket, Key=key))
                except Exception as error:
                    return error.response["Error"]["Code"]
            own = os.environ["RAYFORM_STORAGE"].removeprefix("s3://")
            return [put(own, "a"), put("my-tokens", "run-7/"), put("my-tokens", "run-70/a"), put("commoncrawl", "a")]
        result = on_each_worker(attempts)
    """)
    assert seen == [[True, True, "AccessDenied", "AccessDenied"]] * 2
