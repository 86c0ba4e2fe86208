import pytest

from tests.rig.project import Project


@pytest.fixture(scope="session")
def mirror(hosts_without_mirror, tmp_path_factory):
    from tests.rig.mirror import Mirror

    return Mirror(tmp_path_factory.mktemp("mirror"))


@pytest.fixture(scope="session")
def hosts_without_mirror(rig_available, tmp_path_factory):
    from tests.rig.hosts import Hosts

    hosts = Hosts(tmp_path_factory.mktemp("hosts"))
    yield hosts
    hosts.close()


@pytest.fixture(scope="session")
def hosts(hosts_without_mirror, mirror):
    hosts_without_mirror.environment |= mirror.environment
    hosts_without_mirror.files |= mirror.files
    return hosts_without_mirror


@pytest.fixture(scope="session")
def https(hosts):
    from tests.rig.serving import Https

    return Https(hosts)


@pytest.fixture(scope="session")
def registry(hosts, https, tmp_path_factory):
    from tests.rig.registry import Registry

    return Registry(hosts, https, tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
def aws(hosts, https):
    from tests.rig.aws_cloud import AwsCloud

    cloud = AwsCloud(hosts)
    https.route("api.ecr.us-east-2.amazonaws.com", cloud.answer)
    for region in ("us-west-2", "us-east-2", "eu-west-2"):
        cloud.publish_images(region)
    return cloud


@pytest.fixture(scope="session")
def aws_project(aws, tmp_path_factory):
    def make(stack, spec=None, overrides=None):
        folder = tmp_path_factory.mktemp(stack)
        environment = aws.environment | {"RIG_HOSTS": str(aws.hosts.folder)}
        return Project(folder, folder / "state", stack, environment).init(spec, overrides)

    return make


@pytest.fixture(scope="session")
def gcp(hosts, https):
    from tests.rig.gcp_cloud import GcpCloud

    return GcpCloud(hosts, https)


@pytest.fixture(scope="session")
def gcp_project(gcp, tmp_path_factory):
    def make(stack, spec=None, overrides=None):
        folder = tmp_path_factory.mktemp(stack)
        environment = gcp.environment | {"RIG_HOSTS": str(gcp.hosts.folder)}
        return Project(folder, folder / "state", stack, environment).init(spec, overrides)

    return make


@pytest.fixture(scope="session")
def slurm(hosts, tmp_path_factory):
    from tests.rig.slurm import Slurm

    cluster = Slurm(hosts, tmp_path_factory.mktemp("shared"))
    yield cluster
    cluster.close()
