import pytest

from tests.specs import problems_of, spec_of

CLEAN = """\
name: train
aws: {region: us-west-2}
head: {machine: m6i.xlarge}
workers:
  a: {machine: c5.4xlarge, max: 4, spot: true}
  b: {machine: c5.4xlarge, max: 2, spot: true}
software: {python: "3.10", ray: "2.60"}
"""


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "spec.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace('"3.10"', "3.10").replace('"2.60"', "2.60"),
        CLEAN.replace("true", "yes"),
        CLEAN.replace("max: 4", 'max: "4"'),
        f"---\n# 集群 ✓\n{CLEAN}buckets:\n",
        CLEAN.replace("a: {", "a: &a {").replace("machine: c5.4xlarge, max: 2, spot: true", "max: 2, <<: *a"),
    ],
    ids=["crlf", "bom", "utf-16", "3.10", "yes", "quoted-number", "comment-and-empty-key", "anchor"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved, variant):
    assert spec_of(saved(variant)) == spec_of(saved(CLEAN))


def test_text_stays_as_typed_and_node_config_gets_yaml_types(saved):
    raw = "{CpuOptions: {CoreCount: 1}, EbsOptimized: true, KernelId: '1', RamdiskId: 0123}"
    head = f"head: {{machine: m6i.xlarge, labels: {{a: 1.10, b: no}}, node_config: {raw}}}"
    spec = spec_of(saved(CLEAN.replace("head: {machine: m6i.xlarge}", head)))
    assert spec.head.labels == {"a": "1.10", "b": "no"}
    assert spec.head.node_config == {
        "CpuOptions": {"CoreCount": 1},
        "EbsOptimized": True,
        "KernelId": "1",
        "RamdiskId": "0123",
    }


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}x]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "name: other\n", "spec.yaml:8: name: is already set on line 1"),
        (CLEAN.replace("  a:", "\ta:"), "spec.yaml:5: is not valid YAML"),
        (CLEAN + "---\nname: b\n", "expected a single document"),
        (f"# café\n{CLEAN}".encode("cp1252"), "save it as UTF-8"),
        (CLEAN + "launch: !Ref x\n", "launch: !Ref is read as a YAML tag"),
        ("", "is not a spec"),
        ("- a\n", "is not a spec"),
        ("#" * 300_000, "larger than the limit of 256 KiB"),
        ("[" * 5000, "nested more than 32 levels"),
        ("a: &a [*a]", "an anchor contains itself"),
        (LAUGHS, "expands to more than 50000 values"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_names_the_cause(saved, content, message):
    (problem,) = problems_of(saved(content))
    assert message in problem
