"""A fake of the Google APIs that rayform uses. Its instances are real hosts, and it enforces the nodes' IAM."""

import ipaddress
import itertools
import json
import re
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from werkzeug import Request, Response

from tests.rig import gcp_iam, gcp_schema
from tests.rig.gcp_errors import ApiError, not_ready
from tests.rig.gcp_storage import CloudStorage
from tests.rig.hosts import LAUNCHER, gpu_files
from tests.rig.serving import serve

DEPLOYER = "deployer"
"""A token is the name of its account. One that can expire also has a # and a number."""
SHORT_BATCHES = {"gcp:batchings": {"enableBatching": True, "sendAfter": "50ms"}}
"""A stack's setting, as the bridge spells it. Without it, the provider waits three times for 3 s to enable an API."""
_COMPUTE = "https://www.googleapis.com/compute/v1/"
_SERVICES = ("compute", "iam", "cloudresourcemanager", "serviceusage", "storage", "artifactregistry", "openidconnect")


@dataclass(frozen=True)
class Call:
    account: str
    action: str
    path: str
    body: dict


class GcpCloud:
    def __init__(self, hosts, https):
        self.hosts = hosts
        self.store, self.policies, self.enabled = {}, {}, set()
        self.calls, self.faults, self.rejected, self.deleted_in_use = [], [], [], []
        self.page_size = 500
        self.quotas = []
        self.preempted = set()
        """The names of the instances whose metadata says so."""
        self.image_serial = 1
        self.operation_seconds = 0.3
        """How long it takes to create, label or delete an instance."""
        self.longest_wait = 120
        self.token_seconds, self.tokens = 3600, {}
        self.storage = CloudStorage(admin=DEPLOYER)
        self._finished, self._changing, self._requests = {}, set(), {}
        self.files = lambda instance: {}
        self._operations, self._numbers, self._lock = {}, itertools.count(2), threading.RLock()
        for service in _SERVICES:
            https.route(f"{service}.googleapis.com", self._answer)
        https.route("oauth2.googleapis.com", self._sign_in)
        serve(self._metadata, 80)
        hosts.names["metadata.google.internal"] = LAUNCHER
        authority = hosts.folder / "authority.pem"
        authority.write_text(https.certificate)
        trust = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "HTTPLIB2_CA_CERTS")
        metadata = {"GCE_METADATA_HOST": LAUNCHER, "GCE_METADATA_IP": LAUNCHER}
        self.environment = dict.fromkeys(trust, str(authority)) | metadata | {"GOOGLE_OAUTH_ACCESS_TOKEN": DEPLOYER}
        hosts.environment |= dict.fromkeys(trust, "/etc/ssl/certs/ca-certificates.crt") | metadata

    def instances(self, cluster=None):
        with self._lock:
            found = [each for path, each in self.store.items() if "/instances/" in path]
        return [each for each in found if cluster in (None, each["labels"].get("ray-cluster-name"))]

    def inventory(self):
        """Every resource and grant. Deleted roles stay in the store, as their ids stay reserved."""
        buckets = {f"b/{name}": bucket.policy for name, bucket in self.storage.buckets.items()}
        grants = {
            (place, binding["role"], member)
            for place, policy in (self.policies | buckets).items()
            for binding in policy.get("bindings") or ()
            for member in binding.get("members", [])
        }
        return {path for path, each in self.store.items() if not each.get("deleted")} | grants | set(buckets)

    def add_prop(self, cluster, subnet):
        """A running worker with no host behind it."""
        labels, interface = {"ray-cluster-name": cluster, "ray-node-type": "worker"}, {"subnetwork": subnet}
        body = {"name": f"ray-{cluster}-worker-prop", "labels": labels, "networkInterfaces": [interface]}
        with self._lock:
            self._insert("projects/my-project/zones/us-east1-c/instances", body | {"status": "RUNNING"})

    def stop(self, instance):
        instance["status"] = "TERMINATED"
        self.hosts.halt(instance["name"])

    def delete(self, instance):
        with self._lock:
            self.store.pop(instance["selfLink"].removeprefix(_COMPUTE), None)
            self.hosts.halt(instance["name"])

    @contextmanager
    def failing(self, fault):
        """`fault` takes a Call, and may raise ApiError or return the error with which its operation ends."""
        self.faults.append(fault)
        try:
            yield
        finally:
            self.faults.remove(fault)

    @Request.application
    def _metadata(self, request):
        own = [each for each in self.instances() if _address(each) == request.remote_addr]
        if not own:
            return Response(status=404)
        if request.headers.get("Metadata-Flavor") != "Google":
            return Response(status=403)
        account = own[0]["serviceAccounts"][0]["email"]
        answers = {
            "token": {"access_token": account, "expires_in": 3600},
            "project-id": own[0]["selfLink"].split("/")[6],
            "zone": "/".join(own[0]["selfLink"].split("/")[5:9]),
            "name": own[0]["name"],
            "preempted": "TRUE" if own[0]["name"] in self.preempted else "FALSE",
        }
        answer = answers.get(request.path.split("/")[-1], {"email": account, "scopes": []})
        text, kind = (answer, "text/plain") if isinstance(answer, str) else (json.dumps(answer), "application/json")
        status = 404 if "universe" in request.path else 200
        return Response(text, status, {"Metadata-Flavor": "Google"}, content_type=kind)

    @Request.application
    def _sign_in(self, request):
        """Trades a refresh token, which is the name of its account, for a token that expires."""
        token = f"{request.form['refresh_token']}#{next(self._numbers)}"
        self.tokens[token] = time.time() + self.token_seconds
        return Response(json.dumps({"access_token": token, "expires_in": self.token_seconds}))

    @Request.application
    def _answer(self, request):
        service, token = request.host.split(".")[0], request.headers.get("Authorization", "").removeprefix("Bearer ")
        path = re.sub(r"^/(compute/|storage/)?v\d\w*/", "", request.path)
        body = json.loads(request.get_data() or "{}") if not path.startswith("/upload/") else {}
        method = gcp_schema.find_method(request.method, path) if service == "compute" else None
        call = Call(token.partition("#")[0], method["id"] if method else f"{service} {request.method}", path, body)
        self.calls.append(call)
        try:
            if "#" in token and self.tokens.get(token, 0) < time.time():
                raise ApiError(401, "Request had invalid authentication credentials.", "authError")
            failure = next(filter(None, (fault(call) for fault in list(self.faults))), None)
            if call.action.endswith("Operations.wait") and (finished := self._finished.get(path.split("/")[-2])):
                finished.wait(self.longest_wait)
            with self._lock:
                if service == "storage":
                    return self.storage.answer(request, call.account)
                if service == "compute":
                    self._admit(call, method, request.args)
                    answer = self._compute(call, request, failure)
                else:
                    answer = self._other(service, request.method, path, body)
                return Response(json.dumps(answer), content_type="application/json")
        except ApiError as error:
            return error.answer

    def _admit(self, call, method, query):
        errors = gcp_schema.request_errors(method, query, call.body) if method else ["no such method"]
        # The Terraform provider sends this field of its own, and Google ignores it.
        errors = [each for each in errors if "initialNatIps" not in each]
        if errors:
            self.rejected.append((call.action, call.path, errors))
            raise ApiError(400, "; ".join(errors))
        if call.account == DEPLOYER:
            return
        for permission, resource in gcp_iam.needed(call.action, call.path, call.body):
            if not gcp_iam.allowed(self, call.account, permission, resource):
                self.rejected.append((call.account, permission, resource))
                raise ApiError(403, f"Required '{permission}' permission for '{resource}'", "forbidden")

    def _get(self, path):
        if path not in self.store:
            raise ApiError(404, f"The resource '{path}' was not found", "notFound")
        return self.store[path]

    def _policy(self, place, new=None):
        if new is not None:
            self.policies[place] = new
        return self.policies.get(place, {}) | {"etag": "BwE="}

    def _operation(self, path, more=None):
        scope = re.match(r"projects/[^/]+/(global|\w+/[^/]+)", path)[0]
        name = f"operation-{next(self._numbers)}"
        place = {scope.split("/")[2].removesuffix("s"): _COMPUTE + scope} if "global" not in scope else {}
        self._operations[name] = {
            "name": name,
            "status": "DONE",
            "targetLink": _COMPUTE + path,
            **place,
            **(more or {}),
        }
        return self._operations[name]

    def _compute(self, call, request, failure):
        collection, verb = call.action.split(".")[1:]
        path, body, parent = call.path, call.body, call.path.rpartition("/")[0]
        if collection.endswith("Operations"):
            return self._operations[path.split("/operations/")[1].split("/")[0]]
        if collection == "instances" and verb in ("insert", "setLabels", "delete"):
            # A repeated request gets the first one's operation.
            key = request.args.get("requestId") or object()
            self._requests[key] = self._requests.get(key) or self._change_instance(verb, path, body, failure)
            return self._requests[key]
        if failure:
            return self._operation(path, {"error": failure})
        if verb in ("getIamPolicy", "setIamPolicy"):
            if path.startswith(gcp_iam.PUBLIC_IMAGES):
                raise ApiError(403, f"Required '{call.action}' permission for '{parent}'", "forbidden")
            return self._policy(parent, body.get("policy"))
        if collection in ("projects", "regions"):
            return {"name": path.split("/")[-1], "quotas": self.quotas * (collection == "regions")}
        if verb == "getFromFamily":
            return {"name": f"{path.split('/')[-1]}-v{self.image_serial}", "selfLink": _COMPUTE + path}
        if collection == "machineTypes":
            return {}
        if verb == "aggregatedList":
            found = [(place, each) for place, each in self.store.items() if f"/{collection}/" in place]
            return {"items": {"/".join(place.split("/")[2:4]): {collection: [each]} for place, each in found}}
        if verb == "list":
            return self._list(path, request.args)
        if verb == "get":
            return self._get(path)
        if verb == "insert":
            path = self._insert(path, body)
        elif verb == "delete":
            self._delete(path)
        else:
            path = path if verb in ("patch", "update") else parent
            self._get(path).update(body)
        return self._operation(path)

    def _change_instance(self, verb, path, body, failure):
        """Returns a running operation. Until it ends, the instance takes no other change."""
        path = self._insert(path, body) if verb == "insert" else path.removesuffix("/setLabels")
        instance = self._get(path)
        if path in self._changing:
            raise not_ready(path)
        if verb == "setLabels" and body["labelFingerprint"] != instance["labelFingerprint"]:
            raise ApiError(412, "Labels fingerprint either invalid or resource labels have changed", "conditionNotMet")
        if verb != "setLabels":
            instance["status"] = "PROVISIONING" if verb == "insert" else "STOPPING"
        self._changing.add(path)
        operation = self._operation(path, {"status": "RUNNING"})
        finished = self._finished[operation["name"]] = threading.Event()

        def finish():
            with self._lock:
                if verb == ("insert" if failure else "delete"):
                    self.delete(instance)
                elif verb == "delete":
                    self.stop(instance)
                elif verb == "insert" and path in self.store:
                    self._boot(instance)
                elif not failure:
                    instance.update(labels=body["labels"], labelFingerprint=str(next(self._numbers)))
                self._changing.remove(path)
                operation.update({"status": "DONE"} | ({"error": failure} if failure else {}))
            finished.set()

        timer = threading.Timer(self.operation_seconds, finish)
        timer.daemon = True
        timer.start()
        return operation

    def _insert(self, collection, body):
        path = f"{collection}/{body['name']}"
        if path in self.store:
            raise ApiError(409, f"The resource '{path}' already exists", "alreadyExists")
        if "network" in body:
            body = body | {"network": _COMPUTE + body["network"][body["network"].index("projects/") :]}
        if "ipCidrRange" in body:
            self._refuse_overlap(body)
        added = {
            "selfLink": _COMPUTE + path,
            "id": str(next(self._numbers)),
            "creationTimestamp": datetime.now().astimezone().isoformat(timespec="milliseconds"),
            "labelFingerprint": "AA==",
            "fingerprint": "AA==",
        }
        self.store[path] = body | added
        return path

    def _refuse_overlap(self, subnet):
        wanted = ipaddress.ip_network(subnet["ipCidrRange"])
        for other in self.store.values():
            is_sibling = "ipCidrRange" in other and other["network"] == subnet["network"]
            if is_sibling and wanted.overlaps(ipaddress.ip_network(other["ipCidrRange"])):
                raise ApiError(400, f"Invalid IPCidrRange: {wanted} conflicts with subnetwork '{other['name']}'")

    def _delete(self, path):
        self._get(path)
        self.deleted_in_use += [(path, each["name"]) for each in self.instances() if path in json.dumps(each)]
        del self.store[path]

    def _list(self, collection, query):
        expression = query.get("filter", "")
        labels, statuses = (
            dict(re.findall(r"labels\.([\w-]+) = ([\w-]+)", expression)),
            re.findall(r"status = (\w+)", expression),
        )
        items = [
            each
            for path, each in sorted(self.store.items())
            if path.startswith(collection) and path > query.get("pageToken", "")
            if labels.items() <= each.get("labels", {}).items()
            and each.get("status") in (statuses or [each.get("status")])
        ]
        page = items[: self.page_size]
        more = {"nextPageToken": page[-1]["selfLink"].removeprefix(_COMPUTE)} if len(items) > len(page) else {}
        return ({"items": page} if page else {}) | more

    def _boot(self, instance):
        """An instance with no SSH key gets no host, so that a test can have hundreds."""
        instance["status"] = "RUNNING"
        metadata = {item["key"]: item["value"] for item in instance.get("metadata", {}).get("items", [])}
        if not (key := metadata.get("ssh-keys")):
            return
        interface, account = instance["networkInterfaces"][0], instance["serviceAccounts"][0]["email"]
        subnet = self._get(interface["subnetwork"])
        interface["networkIP"] = str(ipaddress.ip_network(subnet["ipCidrRange"])[next(self._numbers)])
        for access in interface.get("accessConfigs", []):
            access["natIP"] = "10.200." + interface["networkIP"].split(".", 2)[2]
        allowed = [
            (source, next(iter(allow.get("ports") or ()), None))
            for rule in self.store.values()
            if account in (rule.get("targetServiceAccounts") or ())
            for allow in rule.get("allowed") or ()
            for source in rule.get("sourceRanges") or [subnet["ipCidrRange"]]
        ]
        gpus = sum(each["acceleratorCount"] for each in instance.get("guestAccelerators", []))
        public = interface.get("accessConfigs", [{}])[0].get("natIP")
        chips = re.search(r"/(?:ct|tpu)\w+-\w+-(\d)t$", instance["machineType"])
        files = gpu_files(gpus) | {f"dev/vfio/{each}": "" for each in range(int(chips[1]) if chips else 0)}
        files |= self.files(instance)
        if script := metadata.get("startup-script"):
            files["etc/rig/startup-script"] = script
        self.hosts.boot(
            instance["name"],
            interface["networkIP"],
            key.removeprefix("ubuntu:"),
            allowed,
            public,
            files,
            on_power_off=lambda: self.stop(instance),
        )

    def _other(self, service, verb, path, body):
        path, _, action = re.sub(r"^projects/[^/]+/(serviceAccounts/)", r"\1", path).partition(":")
        if action.endswith("IamPolicy") or path.endswith("/iam"):
            return self._policy(path.removesuffix("/iam"), body if verb == "PUT" else body.get("policy"))
        if service == "openidconnect":
            return {"email": DEPLOYER}
        if service == "cloudresourcemanager":
            return {"projectId": path.split("/")[1], "projectNumber": "1", "lifecycleState": "ACTIVE"}
        if service == "serviceusage":
            return self._service_usage(path, action, body)
        if verb == "POST":
            return self._create_in_iam(path, body)
        if verb == "PATCH":
            self._get(path).update(body)
        if verb == "DELETE" and "/roles/" in path:
            self._get(path)["deleted"] = True
        elif verb == "DELETE":
            return self.store.pop(path) and {}
        return self._get(path)

    def _service_usage(self, path, action, body):
        project = "/".join(path.split("/")[:2])
        if action == "disable":
            self.enabled.discard(path.split("/")[-1])
        elif action:
            self.enabled.update(body.get("serviceIds") or [path.split("/")[-1]])
        else:
            return {"services": [{"name": f"{project}/services/{each}", "state": "ENABLED"} for each in self.enabled]}
        return {"name": "operations/noop.DONE_OPERATION", "done": True}

    def _create_in_iam(self, collection, body):
        project = collection.split("/")[1]
        if "roleId" in body:
            path = f"{collection}/{body['roleId']}"
            resource = body["role"] | {"name": path}
        else:
            email = f"{body['accountId']}@{project}.iam.gserviceaccount.com"
            path = f"serviceAccounts/{email}"
            resource = body["serviceAccount"] | {"name": f"{collection}/{email}", "email": email, "projectId": project}
        if path in self.store:
            raise ApiError(409, f"{path} already exists")
        self.store[path] = resource
        return resource


def _address(instance):
    return instance["networkInterfaces"][0].get("networkIP")
