"""deployer/gcp-role.yaml, against what the program asks of the provider and what the launcher asks of Google."""

import yaml

from rayform import RayCluster
from rayform.gcp import policies
from rayform.spec.load import merge
from tests.rig.paths import REPOSITORY
from tests.specs import GCP

ROLE = yaml.safe_load((REPOSITORY / "deployer/gcp-role.yaml").read_text())


def on(resource, verbs):
    return {f"{resource}.{verb}" for verb in verbs.split()}


def members_of(resource):
    return on(resource, "getIamPolicy setIamPolicy")


GLOBAL, REGIONAL = {"compute.globalOperations.get"}, {"compute.regionOperations.get"}
IN_A_NETWORK = {"compute.networks.updatePolicy"}
# What the provider calls to create, read, update and delete each type, and for each look-up.
BY_TYPE = {
    "projects/Service": on("serviceusage.services", "enable get list use")
    | {"serviceusage.operations.get", "resourcemanager.projects.get"},
    "projects/IAMCustomRole": on("iam.roles", "create get update delete undelete"),
    "projects/IAMMember": members_of("resourcemanager.projects"),
    "serviceaccount/Account": on("iam.serviceAccounts", "create get update delete"),
    "serviceaccount/IAMMember": members_of("iam.serviceAccounts"),
    "compute/Network": on("compute.networks", "create get delete") | GLOBAL,
    "compute/Firewall": on("compute.firewalls", "create get update delete") | IN_A_NETWORK | GLOBAL,
    "compute/Subnetwork": on("compute.subnetworks", "create get update setPrivateIpGoogleAccess delete")
    | IN_A_NETWORK
    | REGIONAL,
    "compute/Router": on("compute.routers", "create get delete") | IN_A_NETWORK | REGIONAL,
    "compute/RouterNat": on("compute.routers", "get update") | REGIONAL,
    "compute/ResourcePolicy": on("compute.resourcePolicies", "create get update delete") | REGIONAL,
    "compute/SubnetworkIAMMember": members_of("compute.subnetworks"),
    "compute/ImageIamMember": members_of("compute.images"),
    "storage/BucketIAMMember": members_of("storage.buckets"),
    "artifactregistry/RepositoryIamMember": members_of("artifactregistry.repositories"),
    "compute/getImage": on("compute.images", "get getFromFamily"),
    "compute/getMachineTypes": {"compute.machineTypes.list"},
    "compute/getSubnetwork": {"compute.subnetworks.get"},
}
# The launcher starts nodes as the head does, which has the last two sets from predefined roles.
TO_LAUNCH = (
    {*policies.ON_WORKERS, *policies.on_project(own_images=True, placement=True)}
    | on("compute.subnetworks", "use useExternalIp")
    | {"iam.serviceAccounts.actAs"}
)
FOR_STORAGE = on("storage.buckets", "create list get update delete") | on("storage.objects", "create list get delete")
FOR_LOOK_UPS = {"compute.reservations.list", "compute.futureReservations.list", "file.instances.get"}
FOR_COMMANDS = {"iap.tunnelInstances.accessViaIAP", "compute.regions.get", "compute.projects.get"}

EVERYTHING = {
    "gcp": {"network": {"private": True}, "identity": {"roles": "roles/bigquery.user"}},
    "workers": {
        "cpu": {
            "machine": "n2-standard-8",
            "placement_group": True,
            "vm_image": "projects/shared-images/global/images/family/base",
            "image": "us-east1-docker.pkg.dev/my-project/ml/train:1",
        }
    },
    "software": {"image": "us-east1-docker.pkg.dev/my-project/ml/base:1"},
    "buckets": {"read": "corpus", "write": "results/a/b"},
    "storage": True,
    "shutdown": {"idle": "1h"},
}
OWN_SUBNET = {"gcp": {"network": {"subnet": "projects/host/regions/us-east1/subnetworks/shared"}}}


def test_every_type_and_look_up_that_the_program_uses_is_covered(cloud, monkeypatch):
    tokens, answer = set(), cloud.call
    monkeypatch.setattr(cloud, "call", lambda args: tokens.add(args.token) or answer(args))
    for changes in (EVERYTHING, OWN_SUBNET):
        cloud.run(lambda changes=changes: RayCluster("ray", merge(GCP, changes)).outputs)
    tokens |= {each.type for each in cloud.resources.values()}
    used = {f"{token[4:].split('/')[0]}/{token.split(':')[-1]}" for token in tokens if token.startswith("gcp:")}

    assert {"compute/RouterNat", "compute/getSubnetwork"} < used <= BY_TYPE.keys()
    assert set().union(*(BY_TYPE[kind] for kind in used)) <= set(ROLE["includedPermissions"])


def test_the_role_has_what_is_needed_and_nothing_else():
    needed = set().union(*BY_TYPE.values(), TO_LAUNCH, FOR_STORAGE, FOR_LOOK_UPS, FOR_COMMANDS)
    assert sorted(ROLE["includedPermissions"]) == sorted(needed)
