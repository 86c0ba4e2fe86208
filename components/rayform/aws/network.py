"""A VPC with its subnets, or the caller's own, and the cluster's security group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network
from typing import Any

import pulumi
import pulumi_aws as aws

from rayform.infra.component import Component, flatten


@dataclass(frozen=True)
class Subnet:
    id: str
    zone: str
    vpc_id: str
    public: bool


@dataclass(frozen=True, kw_only=True)
class NetworkArgs:
    region: str
    zones: Sequence[str] = ()
    """Where to make subnets."""
    cidr: str = "10.42.0.0/16"
    private: bool = False
    """Nodes get no public address and reach the internet through one NAT gateway."""
    subnet_ids: pulumi.Input[Sequence[pulumi.Input[str]]] | None = None
    """Existing subnets. With them, only the security group is made."""
    vpc_id: pulumi.Input[str] | None = None
    """If given, the existing subnets must be in it."""
    ssh_from: Sequence[str] = ()
    efa: bool = False
    tags: Mapping[str, str] = field(default_factory=dict)


class Network(Component):
    vpc_id: pulumi.Output[str]
    subnets: pulumi.Output[list[Subnet]]
    """The subnets for nodes."""
    subnet_ids: pulumi.Output[list[str]]
    security_group_id: pulumi.Output[str]

    def __init__(self, name: str, args: NetworkArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("rayform:aws:Network", name, opts)
        self._args = args
        if args.subnet_ids is None:
            self._make_vpc()
        else:
            self._look_up(args.subnet_ids)
        self.subnet_ids = self.subnets.apply(lambda subnets: [subnet.id for subnet in subnets])
        self.security_group_id = self._make_security_group()
        self.publish("vpc_id", "subnet_ids", "security_group_id")

    def _tags(self, name: str) -> dict[str, str]:
        return {"Name": self.child_name(name), **self._args.tags}

    def _make_vpc(self) -> None:
        args = self._args
        if not args.zones:
            raise ValueError("Network needs zones, or subnet_ids")
        self.vpc_id = aws.ec2.Vpc(
            self.child_name("vpc"),
            region=self._args.region,
            tags=self._tags("vpc"),
            cidr_block=args.cidr,
            enable_dns_hostnames=True,
            opts=self.child_options(),
        ).id
        # It cannot be moved to a new VPC while the old nodes' public addresses depend on it.
        options = pulumi.ResourceOptions(replace_on_changes=["vpcId"])
        gateway = aws.ec2.InternetGateway(
            self.child_name("gateway"),
            region=self._args.region,
            tags=self._tags("gateway"),
            vpc_id=self.vpc_id,
            opts=self.child_options(options),
        )
        table = self._route_table("public", gateway_id=gateway.id)
        if args.private:
            table = self._route_table("private", nat_gateway_id=self._nat_gateway(gateway, table).id)
        subnets = {zone: self._subnet("private" if args.private else "public", zone, table).id for zone in args.zones}
        aws.ec2.VpcEndpoint(
            self.child_name("s3"),
            region=self._args.region,
            tags=self._tags("s3"),
            vpc_id=self.vpc_id,
            service_name=f"com.amazonaws.{args.region}.s3",
            vpc_endpoint_type="Gateway",
            route_table_ids=[table.id],
            opts=self.child_options(),
        )
        self.subnets = pulumi.Output.all(self.vpc_id, subnets).apply(
            lambda known: [Subnet(known[1][zone], zone, known[0], not args.private) for zone in args.zones]
        )

    def _nat_gateway(self, gateway: aws.ec2.InternetGateway, public: aws.ec2.RouteTable) -> aws.ec2.NatGateway:
        """Makes the gateway in the first zone's public subnet.

        It is named after the zone, so that a move makes a new gateway and address before the old ones go. With the
        zone's usual subnet, turning `private` on or off makes no second subnet with the same range.
        """
        zone = min(self._args.zones)
        options = self._once_named_nat(zone)
        address = aws.ec2.Eip(
            self.child_name(f"nat-{zone}"),
            region=self._args.region,
            tags=self._tags(f"nat-{zone}"),
            domain="vpc",
            opts=self.child_options(options),
        )
        # An address serves one gateway at a time.
        replacing = pulumi.ResourceOptions(depends_on=[gateway], delete_before_replace=True)
        return aws.ec2.NatGateway(
            self.child_name(f"nat-{zone}"),
            region=self._args.region,
            tags=self._tags(f"nat-{zone}"),
            allocation_id=address.allocation_id,
            subnet_id=self._subnet("public", zone, public).id,
            opts=self.child_options(options.merge(replacing)),
        )

    def _once_named_nat(self, zone: str) -> pulumi.ResourceOptions:
        """Gives the alias for format 1, which named the NAT gateway, its address and its subnet without a zone."""
        aliases = [pulumi.Alias(name=self.child_name("nat"))] if zone == min(self._args.zones) else []
        return pulumi.ResourceOptions(aliases=aliases)

    def _route_table(
        self, tier: str, gateway_id: pulumi.Input[str] | None = None, nat_gateway_id: pulumi.Input[str] | None = None
    ) -> aws.ec2.RouteTable:
        table = aws.ec2.RouteTable(
            self.child_name(tier),
            region=self._args.region,
            tags=self._tags(tier),
            vpc_id=self.vpc_id,
            opts=self.child_options(),
        )
        # Not inline, so that a route which the user adds, to a peer say, stays.
        aws.ec2.Route(
            self.child_name(tier),
            region=self._args.region,
            route_table_id=table.id,
            destination_cidr_block="0.0.0.0/0",
            gateway_id=gateway_id,
            nat_gateway_id=nat_gateway_id,
            opts=self.child_options(),
        )
        return table

    def _subnet(self, tier: str, zone: str, table: aws.ec2.RouteTable) -> aws.ec2.Subnet:
        name, options = f"{tier}-{zone}", self._once_named_nat(zone) if tier == "public" else None
        # The range follows from the zone's letter, so adding a zone moves no other subnet.
        slot = ord(zone[-1]) - ord("a") + (8 if tier == "private" else 0)
        subnet = aws.ec2.Subnet(
            self.child_name(name),
            region=self._args.region,
            tags=self._tags(name),
            vpc_id=self.vpc_id,
            availability_zone=zone,
            cidr_block=str(list(IPv4Network(self._args.cidr).subnets(4))[slot]),
            map_public_ip_on_launch=not self._args.private,
            opts=self.child_options(options),
        )
        aws.ec2.RouteTableAssociation(
            self.child_name(name),
            region=self._args.region,
            subnet_id=subnet.id,
            route_table_id=table.id,
            opts=self.child_options(options),
        )
        return subnet

    def _look_up(self, subnet_ids: pulumi.Input[Sequence[pulumi.Input[str]]]) -> None:
        def describe(subnet_id: str) -> pulumi.Output[Subnet]:
            found = aws.ec2.get_subnet_output(id=subnet_id, region=self._args.region, opts=self.lookup_options())
            return found.apply(lambda s: Subnet(subnet_id, s.availability_zone, s.vpc_id, s.map_public_ip_on_launch))

        def common_vpc(subnets: list[Subnet], expected: str | None) -> str:
            vpcs = {subnet.vpc_id for subnet in subnets} | ({expected} if expected else set())
            if len(vpcs) != 1:
                raise pulumi.RunError(f"the subnets must be in one VPC, but {', '.join(sorted(vpcs))} are named")
            return vpcs.pop()

        ids: pulumi.Output[Any] = pulumi.Output.from_input(subnet_ids)
        described: pulumi.Output[Any] = ids.apply(lambda known: pulumi.Output.all(*map(describe, flatten(known))))
        self.subnets = described
        self.vpc_id = pulumi.Output.all(self.subnets, self._args.vpc_id).apply(lambda known: common_vpc(*known))

    def _make_security_group(self) -> pulumi.Output[str]:
        group = aws.ec2.SecurityGroup(
            self.child_name("nodes"),
            region=self._args.region,
            tags=self._tags("nodes"),
            vpc_id=self.vpc_id,
            description="Ray nodes",
            opts=self.child_options(),
        )
        ingress, egress = aws.vpc.SecurityGroupIngressRule, aws.vpc.SecurityGroupEgressRule
        # Ray leaves most of its ports unpinned.
        ingress(
            self.child_name("within"),
            region=self._args.region,
            tags=self._tags("within"),
            security_group_id=group.id,
            ip_protocol="-1",
            referenced_security_group_id=group.id,
            opts=self.child_options(),
        )
        egress(
            self.child_name("out"),
            region=self._args.region,
            tags=self._tags("out"),
            security_group_id=group.id,
            ip_protocol="-1",
            cidr_ipv4="0.0.0.0/0",
            opts=self.child_options(),
        )
        if self._args.efa:  # Its traffic has no IP addresses, so only a rule that names the group lets it out.
            egress(
                self.child_name("out-within"),
                region=self._args.region,
                tags=self._tags("out-within"),
                security_group_id=group.id,
                ip_protocol="-1",
                referenced_security_group_id=group.id,
                opts=self.child_options(),
            )
        for cidr in dict.fromkeys(self._args.ssh_from):
            ingress(
                self.child_name(f"ssh-{cidr}"),
                region=self._args.region,
                tags=self._tags(f"ssh-{cidr}"),
                security_group_id=group.id,
                ip_protocol="tcp",
                from_port=22,
                to_port=22,
                cidr_ipv4=cidr,
                opts=self.child_options(),
            )
        return pulumi.Output.from_input(group.id)
