"""What Compute Engine asks of a caller, after its API reference, and whether the stored policies grant it."""

import functools

import celpy

_PREDEFINED = {
    "roles/compute.networkUser": {"compute.subnetworks.use", "compute.subnetworks.useExternalIp"},
    "roles/iam.serviceAccountUser": {"iam.serviceAccounts.actAs"},
    "roles/compute.imageUser": {"compute.images.useReadOnly"},
    "roles/storage.legacyBucketReader": {"storage.buckets.get", "storage.objects.list"},
    "roles/storage.objectViewer": {"storage.objects.get", "storage.objects.list"},
    "roles/storage.objectUser": {f"storage.objects.{verb}" for verb in ("create", "delete", "get", "list", "update")},
}
PUBLIC_IMAGES = tuple(
    f"projects/{each}/"
    for each in ("ubuntu-os-cloud", "ubuntu-os-accelerator-images", "deeplearning-platform-release", "debian-cloud")
)
"""Anyone may use them, and nobody may change their policies."""
_FOR_FIELD = {
    "labels": "setLabels",
    "metadata": "setMetadata",
    "serviceAccounts": "setServiceAccount",
    "tags": "setTags",
}


def needed(method, path, body):
    """(permission, resource) pairs."""
    if method == "compute.zoneOperations.wait":
        return [("compute.zoneOperations.get", path)]
    if method != "compute.instances.insert":
        return [(method, path.removesuffix("/setLabels"))]
    zone = path.removesuffix("/instances")
    instance, disk = f"{path}/{body['name']}", f"{zone}/disks/{body['name']}"
    pairs = [("compute.instances.create", instance), ("compute.disks.create", disk)]
    pairs += [(f"compute.instances.{verb}", instance) for field, verb in _FOR_FIELD.items() if body.get(field)]
    pairs += [("compute.disks.setLabels", disk)] if body["disks"][0]["initializeParams"].get("labels") else []
    image = body["disks"][0]["initializeParams"]["sourceImage"]
    pairs += [] if image.startswith(PUBLIC_IMAGES) else [("compute.images.useReadOnly", image)]
    pairs += [("compute.resourcePolicies.use", each) for each in body.get("resourcePolicies", [])]
    pairs += [("iam.serviceAccounts.actAs", f"serviceAccounts/{each['email']}") for each in body["serviceAccounts"]]
    for interface in body["networkInterfaces"]:
        uses = ["use", *(["useExternalIp"] if interface.get("accessConfigs") else [])]
        pairs += [(f"compute.subnetworks.{use}", interface["subnetwork"]) for use in uses]
    return pairs


@functools.cache
def _program(expression):
    environment = celpy.Environment()
    return environment.program(environment.compile(expression))


@functools.cache
def _holds(expression, resource):
    # Google supports Cloud Storage's API attributes only in credential access boundaries, not in role bindings.
    if "storage.googleapis.com/objectListPrefix" in expression:
        return False
    return bool(_program(expression).evaluate({"resource": celpy.json_to_cel({"name": resource})}))


def grants(policy, account, permission, resource, custom_roles=None):
    for binding in policy.get("bindings") or ():
        custom = (custom_roles or {}).get(binding["role"], {})
        granted = _PREDEFINED.get(binding["role"]) or (
            [] if custom.get("deleted") else custom.get("includedPermissions", [])
        )
        applies = f"serviceAccount:{account}" in binding["members"] and permission in granted
        if applies and _holds(binding.get("condition", {}).get("expression", "true"), resource):
            return True
    return False


def allowed(cloud, account, permission, resource):
    places = (resource, "/".join(resource.split("/")[:2]))
    return any(grants(cloud.policies.get(each, {}), account, permission, resource, cloud.store) for each in places)
