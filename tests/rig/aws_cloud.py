"""moto, wrapped so that its instances are real hosts, its calls are recorded and it can be made to fail."""

import base64
import io
import json
import os
import re
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import parse_qsl, urlencode

import boto3
import jmespath
from werkzeug import Request, Response

from rayform.aws.catalog import catalog
from rayform.aws.images import PARAMETERS
from tests.rig import aws_prices, aws_training
from tests.rig.aws_actions import s3_checks
from tests.rig.aws_metadata import InstanceMetadata
from tests.rig.hosts import LAUNCHER, gpu_files
from tests.rig.iam import Check, denied
from tests.rig.serving import serve

ACCOUNT = "123456789012"
_TESTS_KEY = "tests"
_SHUTDOWN_SECONDS = 2
_NETWORK_DELETES = {"DeleteSubnet": "SubnetId", "DeleteSecurityGroup": "GroupId", "DeleteVpc": "VpcId"}


@dataclass(frozen=True)
class Call:
    source: str
    action: str
    parameters: dict
    service: str = ""
    key_id: str = ""
    query: dict = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)

    @classmethod
    def of(cls, request):
        body, target = request.get_data(), request.headers.get("X-Amz-Target", "").partition(".")[2]
        signed = re.search(r"Credential=([^/]+)/[^/]+/[^/]*/([^/]+)/", request.headers.get("Authorization", ""))
        key_id, service = signed.groups() if signed else ("", "s3")
        parameters = json.loads(body) if target else {}
        if request.mimetype == "application/x-www-form-urlencoded":
            parameters = dict(parse_qsl(body.decode(), keep_blank_values=True))
        action = target or parameters.get("Action") or f"{request.method} {request.path}"
        query = request.args.to_dict()
        return cls(request.remote_addr, action, parameters, service, key_id, query, body if "delete" in query else b"")


def error(code, message, status=400):
    body = f"<Response><Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors></Response>"
    return Response(body, status, content_type="text/xml")


def json_error(code):
    return Response(json.dumps({"__type": code}), 400, content_type="application/x-amz-json-1.1")


class AwsCloud:
    def __init__(self, hosts, boot_delay=0):
        """For `boot_delay` seconds a new instance is running and has no host."""
        os.environ["MOTO_IAM_LOAD_MANAGED_POLICIES"] = "true"
        from moto.ec2.models import ec2_backends
        from moto.server import DomainDispatcherApplication, create_backend_app

        self.hosts = hosts
        self.calls = []
        self.public_images = set()
        self.page_size = 1000
        self.quotas = {}
        """Limits by their codes. moto has none for EC2."""
        self.reservations = {}
        """By id, with the names that EC2's XML has. moto has none."""
        self.faults = []
        """Functions from a Call to the answer that replaces moto's, or to None."""
        self.deleted_in_use = []
        """moto lets a network go with instances in it. EC2 would not."""
        self.files = lambda instance: gpu_files(catalog()[instance.instance_type].gpus)
        """Extra files for an instance's host."""
        self.started, self.ended = {}, {}
        """When each instance began and ceased to bill."""
        self._backends = ec2_backends
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._lock = threading.RLock()
        self._boot_delay = boot_delay
        self._booting = set()
        self._profiles, self._user_data, self._shutdown_behaviour = {}, {}, {}
        self._instance_types, self._efas = {}, {}
        self._placement_groups = {}
        self._answered = {}
        self._sleeping_agents = set()
        self.url = serve(self.answer)
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "rig",
            "AWS_SECRET_ACCESS_KEY": "rig",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.metadata = InstanceMetadata()
        hosts.environment |= self.environment | {"AWS_EC2_METADATA_SERVICE_ENDPOINT": self.metadata.url}

    def client(self, service, region="us-west-2"):
        return boto3.client(
            service, region, endpoint_url=self.url, aws_access_key_id=_TESTS_KEY, aws_secret_access_key="rig"
        )

    def publish_images(self, region, account=ACCOUNT):
        """Points the public parameters at new AMIs, as Canonical and AWS do every few days."""
        from moto.ssm.models import Parameter, ssm_backends

        ec2, published = self.client("ec2", region), {}
        for kind, name in PARAMETERS.items():
            published[kind] = ec2.register_image(Name=f"{name}-{time.time()}")["ImageId"]
            parameter = Parameter(ACCOUNT, name, published[kind], "String", "", None, None, datetime.now(), 1, "text")
            ssm_backends[account][region]._parameters[name] = [parameter]
        self.public_images.update(published.values())
        return published

    def instances(self, cluster=None, states=("pending", "running", "shutting-down", "stopping", "stopped")):
        """moto's own objects, in every region."""
        with self._lock:
            return [
                instance
                for backend in self._regions()
                for instance in backend.all_instances()
                if instance.state in states and cluster in (None, tags(instance).get("ray-cluster-name"))
            ]

    @Request.application
    def answer(self, request):
        if request.path.startswith("/rig/efs/"):
            answers = aws_training.efs_answers(self, request.path.split("/")[-1], self._node_at(request.remote_addr))
            return Response(status=200 if answers else 404)
        call = Call.of(request)
        self.calls.append(call)
        for fault in list(self.faults):
            if answer := fault(call):
                return answer
        if refusal := self._refusal(call):
            return refusal
        if call.action == "StartSession":
            return Response("{}")
        if call.action == "GetServiceQuota" and call.parameters["QuotaCode"] in self.quotas:
            return Response(json.dumps({"Quota": {"Value": self.quotas[call.parameters["QuotaCode"]]}}))
        if call.action == "DescribeCapacityReservations":
            id_ = call.parameters["CapacityReservationId.1"]
            if id_ not in self.reservations:
                return error("InvalidCapacityReservationId.NotFound", f"The capacity reservation {id_} does not exist")
            return aws_training.describe_reservation(id_, self.reservations[id_])
        if call.action == "GetProducts":
            return aws_prices.get_products(call.parameters)
        if call.action == "DescribeSpotPriceHistory":
            return aws_prices.spot_price_history(call.parameters, request.headers["Authorization"].split("/")[2])
        invocation = request.headers.get("amz-sdk-invocation-id")
        if not invocation or call.action.startswith("Describe"):
            return self._carry_out(request, call)
        # On a busy machine Go's SDK can drop an answer and ask again. That must not create anything twice.
        with self._lock:
            if invocation not in self._answered:
                self._answered[invocation] = self._carry_out(request, call)
            return self._answered[invocation]

    def _refusal(self, call):
        """What AWS refuses and moto lets through."""
        is_a_nodes = call.service == "s3" and call.source != LAUNCHER
        if is_a_nodes and (not call.key_id or denied(self.policy_of(self._node_at(call.source)), s3_checks(call))):
            return Response("<Error><Code>AccessDenied</Code></Error>", 403, content_type="application/xml")
        if call.action == "StartSession" and call.parameters["Target"] in self._sleeping_agents:
            return json_error("TargetNotConnected")
        if call.action == "RunInstances" and len(base64.b64decode(call.parameters.get("UserData", ""))) > 16384:
            return error("InvalidParameterValue", "User data is limited to 16384 bytes")
        if refusal := aws_training.launch_refusal(call.parameters, self.reservations, self._zone_of):
            return error(*refusal)
        if call.action == "CreateNatGateway":
            return self._nat_refusal(call.parameters["SubnetId"], call.parameters["AllocationId"])
        return None

    def _node_at(self, address):
        return [each for each in self.instances(states=["running"]) if each.private_ip == address][-1]

    def _zone_of(self, subnet):
        return next(zone for each in self._regions() for zone, subnets in each.subnets.items() if subnet in subnets)

    def _nat_refusal(self, subnet_id, address):
        with self._lock:
            for backend in self._regions():
                for subnet in (zone[subnet_id] for zone in backend.subnets.values() if subnet_id in zone):
                    if not any(
                        each.vpc and each.vpc.id == subnet.vpc_id for each in backend.internet_gateways.values()
                    ):
                        return error("Gateway.NotAttached", f"Network {subnet.vpc_id} has no Internet gateway attached")
                for nat in backend.nat_gateways.values():
                    if nat.state != "deleted" and address in repr(nat.address_set):
                        return error(
                            "Resource.AlreadyAssociated", f"Elastic IP address [{address}] is already associated"
                        )
        return None

    def policy_of(self, instance):
        """All that the instance's role may do now, as one policy."""
        from moto.iam.models import iam_backends

        with self._lock:
            profile = self._profiles[instance.id].rpartition("/")[2]
            (role,) = iam_backends[instance.ec2_backend.account_id]["aws"].get_instance_profile(profile).roles
            texts = [*role.policies.values(), *(_default_version(each) for each in role.managed_policies.values())]
        return {
            "Version": "2012-10-17",
            "Statement": [each for text in texts for each in json.loads(text)["Statement"]],
        }

    def _carry_out(self, request, call):
        body, parameters = request.get_data(), call.parameters
        if "PlacementGroup" in call.action:
            return self._placement_group(call)
        if call.action == "RunInstances":
            # moto launches MinCount, where EC2 launches up to MaxCount.
            body = urlencode(aws_training.as_moto_takes_it(parameters) | {"MinCount": parameters["MaxCount"]}).encode()
        if call.action == "DescribeInstances" and "MaxResults" in parameters:
            body = urlencode(parameters | {"MaxResults": self.page_size}).encode()
        environ = request.environ | {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        if call.action == "DescribeInstanceTypes" and len(parameters) == 2:
            return self._all_instance_types(environ)
        with self._lock:
            self._note_if_in_use(call)
            answer = Response.from_app(self._moto, environ, buffered=True)
            if call.action == "CreateLaunchTemplate":
                self._keep_template_tags_out_of_its_data()
            if "LaunchTemplateId" in parameters and b"InvalidLaunchTemplateName.NotFound" in answer.get_data():
                # moto gives the code for a missing name, whatever was asked for.
                return error("InvalidLaunchTemplateId.NotFound", "The launch template does not exist.")
            if call.action == "RunInstances":
                self._note_launch(parameters, answer)
            if call.action in ("CreateTags", "DeleteTags"):
                # moto goes on listing a template's first tags.
                for template in (each for backend in self._regions() for each in backend.launch_templates.values()):
                    template.tags = template.get_tags()
            if call.action == "ModifyVpcEndpoint":
                self._route_to_endpoint(parameters)
            if call.action == "TerminateInstances":
                self._shut_down_slowly(parameters.values())
            if call.action.endswith("SecurityGroupIngress"):
                for instance in (each for each in self.instances() if each.id in self.hosts):
                    self.hosts.allow(instance.id, self._ingress(instance))
            if call.action in ("RunInstances", "StartInstances", "StopInstances", "TerminateInstances"):
                self._match_hosts()
        return answer

    def _all_instance_types(self, environ):
        # Megabytes that take moto seconds, and Ray asks at every command.
        if not self._instance_types:
            self._instance_types["body"] = Response.from_app(self._moto, environ, buffered=True).get_data()
        return Response(self._instance_types["body"], content_type="text/xml")

    def _placement_group(self, call):
        """moto has none."""
        name = call.parameters.get("GroupName") or call.parameters["GroupName.1"]
        if call.action == "CreatePlacementGroup":
            keys = [key for key in call.parameters if key.endswith(".Key")]
            pairs = [(call.parameters[key], call.parameters[key.replace(".Key", ".Value")]) for key in keys]
            tag_set = "".join(f"<item><key>{key}</key><value>{value}</value></item>" for key, value in pairs)
            self._placement_groups[name] = (
                f"<groupName>{name}</groupName><groupId>pg-1</groupId><state>available</state>"
                f"<strategy>{call.parameters['Strategy']}</strategy><tagSet>{tag_set}</tagSet>"
            )
        if name not in self._placement_groups:
            return error("InvalidPlacementGroup.Unknown", name)
        group = self._placement_groups.pop(name) if call.action.startswith("Delete") else self._placement_groups[name]
        body = f"<placementGroupSet><item>{group}</item></placementGroupSet><placementGroup>{group}</placementGroup>"
        return Response(f"<Response>{body}</Response>", content_type="text/xml")

    def _regions(self):
        return [backend for account in list(self._backends.values()) for backend in list(account.values())]

    def _keep_template_tags_out_of_its_data(self):
        # moto mixes them in, and the provider would see a change at every preview.
        for template in (each for backend in self._regions() for each in backend.launch_templates.values()):
            specifications = template.versions[0].data.get("TagSpecifications", [])
            specifications[:] = [each for each in specifications if each["ResourceType"] != "launch-template"]

    def _route_to_endpoint(self, parameters):
        # moto adds an endpoint's route only when the endpoint is made.
        for backend in self._regions():
            if (
                endpoint := backend.vpc_end_points.get(parameters["VpcEndpointId"])
            ) and "AddRouteTableId.1" in parameters:
                target = {
                    "gateway_id": endpoint.id,
                    "destination_prefix_list_id": endpoint.destination_prefix_list_id,
                }
                backend.create_route(parameters["AddRouteTableId.1"], None, **target)

    def _note_if_in_use(self, call):
        if resource := call.parameters.get(_NETWORK_DELETES.get(call.action)):
            for instance in self.instances():
                if resource in (instance.subnet_id, instance.vpc_id, *(g.id for g in instance.security_groups)):
                    self.deleted_in_use.append((resource, instance.id))

    def _shut_down_slowly(self, ids):
        def set_state(instances, name, code):
            for instance in instances:
                instance._state.name, instance._state.code = name, code

        ids = set(ids)
        instances = [each for each in self.instances(states=["terminated"]) if each.id in ids and each.id in self.hosts]
        set_state(instances, "shutting-down", 32)
        threading.Timer(_SHUTDOWN_SECONDS, set_state, [instances, "terminated", 48]).start()

    def _match_hosts(self):
        for instance in self.instances(states=["shutting-down", "stopped", "terminated"]):
            self.ended.setdefault(instance.id, time.time())
            self.hosts.halt(instance.id)
        for instance in self.instances(states=["running"]):
            self.started.setdefault(instance.id, time.time())
            # An instance with no key is one of a test's props, which needs no host.
            if instance.key_name not in instance.ec2_backend.key_pairs or instance.id in self.hosts:
                continue
            if not self._boot_delay:
                self._boot(instance)
            elif instance.id not in self._booting:
                self._booting.add(instance.id)
                threading.Timer(self._boot_delay, self._boot, [instance]).start()

    def _boot(self, instance):
        with self._lock:
            if instance.state == "running":
                # An SSM agent whose first sign-in is denied waits for half an hour.
                if denied(self.policy_of(instance), [Check("ssmmessages:CreateControlChannel", "*")]):
                    self._sleeping_agents.add(instance.id)
                key = instance.ec2_backend.key_pairs[instance.key_name].material_public.decode()
                allowed, files = self._ingress(instance), self.files(instance)
                if instance.instance_type.startswith("p"):
                    files = aws_training.efa_files(self._efas.get(instance.id, 0)) | files
                if script := self._user_data.get(instance.id):
                    files = files | {"etc/rig/user-data": script}
                self.hosts.boot(
                    instance.id,
                    instance.private_ip,
                    key,
                    allowed,
                    instance.public_ip,
                    files,
                    on_power_off=lambda: self._power_off(instance),
                )

    def _power_off(self, instance):
        """EC2 only stops the instance, unless its launch template says otherwise."""
        ec2 = self.client("ec2", instance.ec2_backend.region_name)
        ends = self._shutdown_behaviour.get(instance.id) == "terminate"
        (ec2.terminate_instances if ends else ec2.stop_instances)(InstanceIds=[instance.id])

    def _note_launch(self, parameters, answer):
        """Keeps what moto drops of a launch."""
        launched = re.findall(r"<instanceId>(.*?)<", answer.get_data(as_text=True))
        if "IamInstanceProfile.Arn" in parameters:
            self._profiles |= dict.fromkeys(launched, parameters["IamInstanceProfile.Arn"])
        self._efas |= dict.fromkeys(launched, aws_training.efas_of(parameters))
        self._user_data |= dict.fromkeys(launched, base64.b64decode(parameters.get("UserData", "")).decode())
        for backend in self._regions():
            if template := backend.launch_templates.get(parameters.get("LaunchTemplate.LaunchTemplateId")):
                behaviour = template.latest_version().data.get("InstanceInitiatedShutdownBehavior")
                self._shutdown_behaviour |= dict.fromkeys(launched, behaviour)

    def _ingress(self, instance):
        vpc = instance.ec2_backend.get_vpc(instance.vpc_id)
        return [
            (rule.ip_range.get("CidrIp") or vpc.cidr_block, rule.from_port if rule.ip_protocol == "tcp" else None)
            for group in instance.security_groups
            for rule in group.ingress_rules
        ]

    def inventory(self, region="us-west-2"):
        """The id of everything in the region that a stack could leave behind."""
        ec2, iam = self.client("ec2", region), self.client("iam")
        listings = [
            (ec2.describe_vpcs, "Vpcs[].VpcId"),
            (ec2.describe_subnets, "Subnets[].SubnetId"),
            (ec2.describe_security_groups, "SecurityGroups[].GroupId"),
            (ec2.describe_route_tables, "RouteTables[].RouteTableId"),
            (ec2.describe_internet_gateways, "InternetGateways[].InternetGatewayId"),
            (ec2.describe_nat_gateways, "NatGateways[?State != 'deleted'].NatGatewayId"),
            (ec2.describe_addresses, "Addresses[].AllocationId"),
            (ec2.describe_vpc_endpoints, "VpcEndpoints[?State != 'deleted'].VpcEndpointId"),
            (ec2.describe_launch_templates, "LaunchTemplates[].LaunchTemplateId"),
            (ec2.describe_key_pairs, "KeyPairs[].KeyName"),
            (ec2.describe_volumes, "Volumes[].VolumeId"),
            (ec2.describe_instances, "Reservations[].Instances[?State.Name != 'terminated'][].InstanceId"),
            (iam.list_roles, "Roles[].RoleName"),
            (iam.list_instance_profiles, "InstanceProfiles[].InstanceProfileName"),
        ]
        found = {each for listing, path in listings for each in jmespath.search(path, listing()) or ()}
        return found | set(self._placement_groups)

    def add_props(self, cluster, count=1, **more):
        """Instances with a cluster's tags and no host."""
        listed = [{"Key": "ray-cluster-name", "Value": cluster}, {"Key": "ray-node-type", "Value": "worker"}]
        answer = self.client("ec2").run_instances(
            ImageId="ami-12c6146b",
            MinCount=count,
            MaxCount=count,
            TagSpecifications=[{"ResourceType": "instance", "Tags": listed}],
            **more,
        )
        return [each["InstanceId"] for each in answer["Instances"]]

    @contextmanager
    def failing(self, fault):
        self.faults.append(fault)
        try:
            yield
        finally:
            self.faults.remove(fault)

    def deployers_calls(self, first):
        """The calls since `first` that Pulumi's providers and rayform made on the user's machine."""
        return [call for call in self.calls[first:] if call.source == LAUNCHER and call.key_id != _TESTS_KEY]


def _default_version(policy):
    document = next(each.document for each in policy.versions if each.is_default)
    return document if isinstance(document, str) else json.dumps(document)


def tags(instance):
    return {tag["key"]: tag["value"] for tag in instance.get_tags()}
