"""A network with a subnet, or the caller's own subnet, and firewall rules aimed at the cluster's accounts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pulumi
import pulumi_gcp as gcp

from rayform.component import Component
from rayform.gcp.names import resource_name
from rayform.render.names import digest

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

    def _make(self, kind: Any, part: str, **inputs: Any) -> Any:
        inputs.setdefault("project", self._args.project)
        return self.child(kind, part, name=resource_name(self._args.cluster_name, part), **inputs)

    def _make_network(self) -> None:
        args = self._args
        self.network = self._make(gcp.compute.Network, "network", auto_create_subnetworks=False).id
        where = {"network": self.network, "region": args.region}
        # One resource for every range, replaced once its nodes have gone, as Compute Engine refuses two that overlap.
        # Older states name it after its range.
        options = {"delete_before_replace": True, "aliases": [pulumi.Alias(self.child_name(_subnet_name(args.cidr)))]}
        self.subnet = self.child(
            gcp.compute.Subnetwork,
            _subnet_name(_DEFAULT_CIDR),
            options,
            name=resource_name(args.cluster_name, _subnet_name(args.cidr)),
            project=args.project,
            ip_cidr_range=args.cidr,
            private_ip_google_access=True,
            **where,
        ).id
        if args.private:
            self._make(
                gcp.compute.RouterNat,
                "nat",
                region=args.region,
                router=self._make(gcp.compute.Router, "router", **where).name,
                nat_ip_allocate_option="AUTO_ONLY",
                source_subnetwork_ip_ranges_to_nat="ALL_SUBNETWORKS_ALL_IP_RANGES",
                # By default a node gets 64 connections to one server, and further ones are dropped.
                enable_dynamic_port_allocation=True,
                enable_endpoint_independent_mapping=False,
                min_ports_per_vm=256,
                max_ports_per_vm=8192,
            )

    def _make_firewall(self) -> None:
        accounts = pulumi.Output.all(*self._args.accounts).apply(lambda known: sorted(set(known)))
        rules: dict[str, dict[str, Any]] = {
            # Ray leaves most of its ports unpinned.
            "within": {"source_service_accounts": accounts, "allows": [{"protocol": "all"}]},
            "ssh": {
                "source_ranges": list(self._args.ssh_from) or [IAP_RANGE],
                "allows": [{"protocol": "tcp", "ports": ["22"]}],
            },
            "closed": {"source_ranges": ["0.0.0.0/0"], "denies": [{"protocol": "all"}], "priority": _DENY_PRIORITY},
        }
        for part, rule in rules.items():
            self._make(
                gcp.compute.Firewall,
                part,
                project=self.network.apply(lambda path: path.split("/")[1]),
                network=self.network,
                direction="INGRESS",
                target_service_accounts=accounts,
                **rule,
            )


def _subnet_name(cidr: str) -> str:
    return f"nodes-{digest(cidr, 4)}"


def _path(link: str) -> str:
    return link[link.index("projects/") :]
