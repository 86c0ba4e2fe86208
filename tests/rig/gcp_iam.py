"""What Compute Engine asks of a caller, after its API reference, and whether the stored policies grant it."""

import functools

import celpy

_PREDEFINED = {
    "roles/compute.networkUser": {"compute.subnetworks.use", "compute.subnetworks.useExternalIp"},
    "roles/iam.serviceAccountUser": {"iam.serviceAccounts.actAs"},
}
_FOR_FIELD = {
    "labels": "setLabels",
    "metadata": "setMetadata",
    "serviceAccounts": "setServiceAccount",
    "tags": "setTags",
}


def needed(method, path, body):
    """(permission, resource) pairs."""
    if method != "compute.instances.insert":
        return [(method, path)]
    zone = path.removesuffix("/instances")
    instance, disk = f"{path}/{body['name']}", f"{zone}/disks/{body['name']}"
    pairs = [("compute.instances.create", instance), ("compute.disks.create", disk)]
    pairs += [(f"compute.instances.{verb}", instance) for field, verb in _FOR_FIELD.items() if body.get(field)]
    pairs += [("compute.disks.setLabels", disk)] if body["disks"][0]["initializeParams"].get("labels") else []
    pairs += [("compute.resourcePolicies.use", each) for each in body.get("resourcePolicies", [])]
    pairs += [("iam.serviceAccounts.actAs", f"serviceAccounts/{each['email']}") for each in body["serviceAccounts"]]
    for interface in body["networkInterfaces"]:
        uses = ["use", *(["useExternalIp"] if interface.get("accessConfigs") else [])]
        pairs += [(f"compute.subnetworks.{use}", interface["subnetwork"]) for use in uses]
    return pairs


@functools.cache
def _holds(expression, resource):
    environment = celpy.Environment()
    program = environment.program(environment.compile(expression))
    return bool(program.evaluate({"resource": celpy.json_to_cel({"name": resource})}))


def allowed(cloud, account, permission, resource):
    for place in (resource, "/".join(resource.split("/")[:2])):
        for binding in cloud.policies.get(place, {}).get("bindings", []):
            custom = cloud.store.get(binding["role"], {})
            granted = _PREDEFINED.get(binding["role"]) or (
                [] if custom.get("deleted") else custom.get("includedPermissions", [])
            )
            applies = f"serviceAccount:{account}" in binding["members"] and permission in granted
            if applies and _holds(binding.get("condition", {}).get("expression", "true"), resource):
                return True
    return False
