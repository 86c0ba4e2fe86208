"""A network with a subnet, or the caller's own subnet, and firewall rules aimed at the cluster's accounts."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from rayform.core.names import digest
from rayform.gcp.names import resource_name
from rayform.infra.component import Component, made_before_old_goes

IAP_RANGE = "35.235.240.0/20"

# Before the default network's rules (65534), which open SSH to all, and after rules that someone chose (1000).
_DENY_PRIORITY = 65000
_DEFAULT_CIDR = "10.42.0.0/16"


@dataclass(frozen=True, kw_only=True)
class NetworkArgs:
    cluster_name: str
    project: str
    region: str
    accounts: Sequence[pulumi.Input[str]]
    """The nodes' service accounts."""
    cidr: str = _DEFAULT_CIDR
    private: bool = False
    """Adds Cloud NAT to a new network."""
    subnet: pulumi.Input[str] | None = None
    """An existing subnet's path or link. In a Shared VPC the rules go into the host project."""
    firewall: bool = True
    ssh_from: Sequence[str] = ()
    """With none, SSH comes from IAP only."""
    filestore_ranges: pulumi.Input[Sequence[pulumi.Input[str]]] | None = None
    """Filestore calls its clients back from these, for file locks."""


class Network(Component):
    network: pulumi.Output[str]
    subnet: pulumi.Output[str]
    """Both as paths that start with projects/."""

    def __init__(self, name: str, args: NetworkArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("rayform:gcp:Network", name, opts)
        self._args = args
        if args.subnet is None:
            self._make_network()
        else:
            self.subnet = pulumi.Output.from_input(args.subnet).apply(_path)
            parts = self.subnet.apply(lambda path: path.split("/"))
            found = gcp.compute.get_subnetwork_output(
                project=parts[1], region=parts[3], name=parts[5], opts=self.lookup_options()
            )
            self.network = found.network.apply(_path)
        if args.firewall:
            self._make_firewall()
        self.publish("network", "subnet")

    def _cloud_name(self, part: str) -> str:
        return resource_name(self._args.cluster_name, part)

    def _make_network(self) -> None:
        args = self._args
        self.network = gcp.compute.Network(
            self.child_name("network"),
            name=self._cloud_name("network"),
            project=self._args.project,
            auto_create_subnetworks=False,
            opts=self.child_options(made_before_old_goes()),
        ).id
        # One resource for every range, replaced once its nodes have gone, as Compute Engine refuses two that overlap.
        # A renamed cluster gets another resource, which is made before the old one goes. Older states have two names.
        earlier = [pulumi.Alias(self.child_name(_subnet_name(cidr))) for cidr in sorted({args.cidr, _DEFAULT_CIDR})]
        options = pulumi.ResourceOptions(delete_before_replace=True, aliases=earlier)
        self.subnet = gcp.compute.Subnetwork(
            self.child_name(f"subnet-{digest([args.cluster_name, args.project], 6)}"),
            name=resource_name(args.cluster_name, _subnet_name(args.cidr)),
            project=args.project,
            ip_cidr_range=args.cidr,
            private_ip_google_access=True,
            network=self.network,
            region=args.region,
            opts=self.child_options(options),
        ).id
        if args.private:
            gcp.compute.RouterNat(
                self.child_name("nat"),
                name=self._cloud_name("nat"),
                project=self._args.project,
                region=args.region,
                router=gcp.compute.Router(
                    self.child_name("router"),
                    name=self._cloud_name("router"),
                    project=self._args.project,
                    network=self.network,
                    region=args.region,
                    opts=self.child_options(made_before_old_goes()),
                ).name,
                nat_ip_allocate_option="AUTO_ONLY",
                source_subnetwork_ip_ranges_to_nat="ALL_SUBNETWORKS_ALL_IP_RANGES",
                # By default a node gets 64 connections to one server, and further ones are dropped.
                enable_dynamic_port_allocation=True,
                enable_endpoint_independent_mapping=False,
                min_ports_per_vm=256,
                max_ports_per_vm=8192,
                opts=self.child_options(made_before_old_goes()),
            )

    def _make_firewall(self) -> None:
        accounts = pulumi.Output.all(*self._args.accounts).apply(lambda known: sorted(set(known)))

        def rule(
            part: str,
            source_ranges: pulumi.Input[Sequence[pulumi.Input[str]]] | None = None,
            source_accounts: pulumi.Output[list[str]] | None = None,
            allow: gcp.compute.FirewallAllowArgsDict | None = None,
        ) -> None:
            """Makes a firewall rule. With nothing to allow, it denies all."""
            gcp.compute.Firewall(
                self.child_name(part),
                name=self._cloud_name(part),
                project=self.network.apply(lambda path: path.split("/")[1]),
                network=self.network,
                direction="INGRESS",
                target_service_accounts=accounts,
                source_ranges=source_ranges,
                source_service_accounts=source_accounts,
                allows=[allow] if allow else None,
                denies=None if allow else [{"protocol": "all"}],
                priority=None if allow else _DENY_PRIORITY,
                opts=self.child_options(),
            )

        # Ray leaves most of its ports unpinned.
        rule("within", source_accounts=accounts, allow={"protocol": "all"})
        rule("ssh", list(self._args.ssh_from) or [IAP_RANGE], allow={"protocol": "tcp", "ports": ["22"]})
        if self._args.filestore_ranges is not None:
            rule("filestore", self._args.filestore_ranges, allow={"protocol": "tcp", "ports": ["111", "1024-65535"]})
        rule("closed", ["0.0.0.0/0"])


def _subnet_name(cidr: str) -> str:
    return f"nodes-{digest(cidr, 4)}"


def _path(link: str) -> str:
    return link[link.index("projects/") :]
