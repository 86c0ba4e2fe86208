"""What a preview asks EC2 before anything is made."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

import pulumi
import pulumi_aws as aws

from rayform.aws import checks, config
from rayform.aws.catalog import catalog
from rayform.core.machines import Machine
from rayform.infra.component import lookup_failure
from rayform.spec import ClusterSpec, Finding, Key, group_key


class Region:
    def __init__(self, name: str, parent: pulumi.Resource) -> None:
        self.name = name
        self._asking: dict[str, Any] = {"region": name, "opts": pulumi.InvokeOptions(parent=parent)}
        self.zones_offering = cache(self._zones_offering)

    @cached_property
    def _ordinary_zones(self) -> list[str]:
        # Local and Wavelength Zones need an opt-in, and lack gateway endpoints.
        ordinary = aws.GetAvailabilityZonesFilterArgs(name="zone-type", values=["availability-zone"])
        return list(aws.get_availability_zones(filters=[ordinary], **self._asking).names)

    def _zones_offering(self, machine: str) -> list[str]:
        offerings = aws.ec2.get_instance_type_offerings(
            location_type="availability-zone",
            filters=[{"name": "instance-type", "values": [machine]}],
            **self._asking,
        )
        return sorted(set(offerings.locations or ()) & set(self._ordinary_zones))

    def machine(self, name: str) -> Machine | None:
        if name in catalog() or not self.zones_offering(name):
            return catalog().get(name)
        found = aws.ec2.get_instance_type(instance_type=name, **self._asking)
        gpus = [gpu for gpu in found.gpuses or () if gpu.manufacturer == "NVIDIA"]
        return Machine(
            name=name,
            cpus=int(found.default_vcpus),
            memory_mib=int(found.memory_size),
            architecture=found.supported_architectures[-1],
            gpus=sum(int(gpu.count) or 1 for gpu in gpus),
            gpu_model=gpus[0].name if gpus else "",
            scratch_gb=int(found.total_instance_storage or 0),
            efa_interfaces=int(found.efa_maximum_interfaces or 0),
            network_cards=int(found.maximum_network_cards or 1),
        )

    def image(self, ami: str) -> aws.ec2.GetAmiResult:
        filters = [aws.ec2.GetAmiFilterArgs(name="image-id", values=[ami])]
        return aws.ec2.get_ami(filters=filters, include_deprecated=True, **self._asking)

    def subnet_zone(self, subnet: str) -> str:
        return aws.ec2.get_subnet(id=subnet, **self._asking).availability_zone


@cache
def region_of(name: str, parent: pulumi.Resource) -> Region:
    """Returns the region's look-ups, which the checks and the deployment share so that each is made once."""
    return Region(name, parent)


def check_live(spec: ClusterSpec, region: Region) -> Iterator[Finding]:
    try:
        findings = [*checks.check(spec, region.machine), *_check_availability(spec, region)]
    except Exception as error:  # Pulumi raises no narrower type.
        cause, fix = (
            f"AWS could not be asked: {lookup_failure(error)}",
            "check your credentials and the stack's aws:region",
        )
        findings = [*checks.check(spec), Finding(("aws", "region"), cause, fix)]
    return iter(findings)


def _check_availability(spec: ClusterSpec, region: Region) -> Iterator[Finding]:
    settings = config.settings(spec)
    usable = list(settings.zones)
    subnets = settings.network.subnets
    if isinstance(subnets, tuple) and all(isinstance(subnet, str) for subnet in subnets):
        for index, subnet in enumerate(subnets):
            try:
                usable.append(region.subnet_zone(str(subnet)))
            except Exception as error:
                yield _not_found(("aws", "network", "subnets", index), subnet, region, error)
    for name, group in spec.groups.items():
        machines = [machine for machine in map(region.machine, group.machine) if machine]
        for machine in machines:
            offered = region.zones_offering(machine.name)
            if not set(offered) & set(usable or offered):
                where = f"{', '.join(usable)}, only in {', '.join(offered)}" if offered else region.name
                yield Finding(group_key(name, "machine"), f"{machine.name} is not offered in {where}", "change one")
        if isinstance(group.ami, str):
            yield from _check_ami(name, group.ami, group.disk_gb, machines, region)


def _check_ami(group: str, ami: str, disk_gb: int, machines: list[Machine], region: Region) -> Iterator[Finding]:
    try:
        image = region.image(ami)
    except Exception as error:
        yield _not_found(group_key(group, "ami"), ami, region, error)
        return
    for machine in machines:
        if machine.architecture != image.architecture:
            cause = f"{ami} is for {image.architecture}, but {machine.name} is {machine.architecture}"
            yield Finding(group_key(group, "ami"), cause, "change one")
    for device in image.block_device_mappings or ():
        size = int(device.ebs.get("volume_size", 0)) if device.device_name == image.root_device_name else 0
        if size > disk_gb:
            yield Finding(group_key(group, "disk_gb"), f"{disk_gb} is smaller than {ami}", f"use {size} or more")


def _not_found(key: Key, name: object, region: Region, error: Exception) -> Finding:
    return Finding(
        key, f"{name} was not found in {region.name}", f"check the id and the account ({lookup_failure(error)})"
    )
