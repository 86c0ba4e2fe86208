"""Runs a Pulumi program against mocks, and keeps what it registered."""

import json
from dataclasses import dataclass

import pulumi
from pulumi.runtime import rpc
from pulumi.runtime.stack import wait_for_rpcs
from pulumi.runtime.sync_await import _sync_await

ACCOUNT = "123456789012"
ZONES = ["us-west-2a", "us-west-2b", "us-west-2c", "us-west-2d"]


@dataclass
class Registered:
    type: str
    name: str
    inputs: dict
    options: object = None


def revealed(value):
    if isinstance(value, dict):
        if rpc.is_rpc_secret(value):
            return revealed(value["value"])
        return {key: revealed(item) for key, item in value.items()}
    return [revealed(item) for item in value] if isinstance(value, list) else value


class Cloud(pulumi.runtime.Mocks):
    def __init__(self):
        self.resources = {}
        self.options = {}
        self.offerings = {"g4dn.xlarge": ZONES[1:3], "p5.48xlarge": [], "m6i.xlarg": []}
        self.answers = {}
        self.types, self._names = {}, []
        self.stdout = json.dumps(dict.fromkeys(("job_id", "head_node", "head_address", "auth_token"), "said"))

    def new_resource(self, args):
        self.resources[args.typ, args.name] = Registered(args.typ, args.name, args.inputs)
        kind = args.typ.split(":")[-1]
        outputs = {"arn": f"arn:aws:iam::{ACCOUNT}:{kind}/{args.name}", "latestVersion": 7} | {
            "PrivateKey": {"publicKeyOpenssh": "ssh-ed25519 PUBLIC\n", "privateKeyOpenssh": "THE-PRIVATE-KEY"},
            "RandomPassword": {"result": "THE-TOKEN"},
            "LocalTeardown": {"auth_token": "THE-TOKEN", "revision": "1"},
            "Storage": {"url": "/the/storage"},
            "RandomId": {"hex": "abc123"},
            "Account": {"email": f"{args.inputs.get('accountId')}@my-project.iam.gserviceaccount.com"},
            "Command": {"stdout": self.stdout},
        }.get(kind, {})
        if args.typ.startswith("gcp:compute"):
            return (
                f"projects/my-project/regions/us-east1/{kind.lower()}s/{args.inputs.get('name', args.name)}",
                outputs | args.inputs,
            )
        return f"{args.name}-{kind}-id", outputs | args.inputs

    def call(self, args):
        name, given = args.token.split(":")[-1], args.args
        if name in self.answers:
            return self.answers[name](given)
        return {
            "getCallerIdentity": lambda: {"accountId": ACCOUNT},
            "run": dict,
            "getMachineTypes": lambda: {"machineTypes": []},
            "getImage": lambda: {"name": f"{given['family']}-v1"},
            "getSubnetwork": lambda: {
                "network": "https://www.googleapis.com/compute/v1/projects/host/global/networks/a"
            },
            "getAvailabilityZones": lambda: {"names": ZONES},
            "getInstanceTypeOfferings": lambda: {
                "locations": self.offerings.get(given["filters"][0]["values"][0], [*ZONES, "us-west-2-lax-1a"])
            },
            "getParameter": lambda: {"insecureValue": f"ami-of{given['name']}"},
            "getAmi": lambda: {
                "architecture": "x86_64",
                "rootDeviceName": "/dev/xvda",
                "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volume_size": "50"}}],
            },
            "getSubnet": lambda: {"availabilityZone": ZONES[1], "vpcId": "vpc-0000000a", "mapPublicIpOnLaunch": False},
            "getInstanceProfile": lambda: {
                "arn": f"arn:aws:iam::{ACCOUNT}:instance-profile/{given['name']}",
                "roleArn": f"arn:aws:iam::{ACCOUNT}:role/behind-{given['name']}",
            },
        }[name]()

    def run(self, program, stack="dev", project="shop", config=None):
        """Returns the program's result, with its Outputs resolved."""
        pulumi.runtime.reset_options()
        pulumi.runtime.set_mocks(self, project=project, stack=stack)
        pulumi.runtime.set_all_config(config or {})

        def note(args):
            self.options[args.type_, args.name] = args.opts
            self.types[args.resource] = "$".join(filter(None, [self.types.get(args.opts.parent), args.type_]))
            self._names.append((self.types[args.resource], args.name, args.opts.aliases or ()))

        pulumi.runtime.register_stack_transformation(note)
        result = _sync_await(pulumi.Output.from_input(program()).future())
        _sync_await(wait_for_rpcs())
        for key, resource in self.resources.items():
            resource.options = self.options.get(key)
        return result

    def urns(self):
        """Without the stack and the project."""
        return [f"{types}::{name}" for types, name, _ in self._names]

    def aliases(self):
        return [
            f"{types}::{alias.name}"
            for types, _, aliases in self._names
            for alias in aliases
            if getattr(alias, "name", None) not in (None, ...)
        ]

    def all(self, kind):
        return [each for each in self.resources.values() if each.type.endswith(f":{kind}")]

    def inputs(self, kind):
        """By resource name."""
        return {each.name: revealed(each.inputs) for each in self.all(kind)}

    def one(self, kind):
        (inputs,) = self.inputs(kind).values()
        return inputs
