"""A Pulumi provider that drives the Terraform provider which the real plugin wraps."""

import base64
import hashlib
import json

from google.protobuf import empty_pb2
from pulumi.runtime.proto import provider_pb2 as proto

from tests.rig.plugins.base import SECRET, UNKNOWN, Provider, ProviderError, plain, rpc, struct
from tests.rig.plugins.terraform import Terraform, decode
from tests.rig.plugins.values import proposed, same, snake, to_pulumi, to_terraform

_TERRAFORM_NAMES = {"gcp": "google"}
_MODULES = {"serviceaccount": "service_account", "projects": "project", "artifactregistry": "artifact_registry"}
_IRREGULAR = {
    "google_service_account_account": "google_service_account",
}
_AUTO_NAMED = ("name", "key_name", "account_id")
_RIG_SETTINGS = {"aws": {"skipMetadataApiCheck": "true", "maxRetries": 3}}
_RAW = "rigRawState"


class Bridge(Provider):
    def __init__(self, name, version):
        super().__init__(version)
        self._name, self._prefix = name, _TERRAFORM_NAMES.get(name, name)
        self._terraform = Terraform(self._prefix)

    def configure(self, settings):
        def decoded(value):
            is_json = isinstance(value, str) and (value in ("true", "false") or value.startswith(("[", "{")))
            return json.loads(value) if is_json else value

        settings = {
            key: decoded(value) for key, value in settings.items() if key not in ("version", "pluginDownloadURL")
        }
        self._terraform.load_schema()
        config = to_terraform(settings | _RIG_SETTINGS.get(self._name, {}), self._terraform.provider_shape)
        prepared = decode(self._terraform.call("PrepareProviderConfig", config=config).config)
        self._terraform.call("Configure", terraform_version="1.9.0", config=prepared or config)

    def _type(self, token, schemas):
        _, module, member = token.split(":")
        module, member = module.split("/")[0], snake(member).removeprefix("get_")
        for name in (f"{self._prefix}_{_MODULES.get(module, module)}_{member}", f"{self._prefix}_{member}", member):
            if (name := _IRREGULAR.get(name, name)) in schemas:
                return name, self._terraform.shape(schemas[name])
        raise ProviderError(f"no Terraform type for {token}")

    def _resource(self, urn):
        return self._type(urn.split("::")[2].split("$")[-1], self._terraform.resources)

    def _plan(self, urn, inputs, outputs=None):
        type_name, shape = self._resource(urn)
        config = to_terraform(inputs, shape)
        prior, private = _stored(outputs) if outputs else (None, b"")
        shared = {"type_name": type_name, "prior": prior, "config": config}
        plan = self._terraform.call(
            "PlanResourceChange", **shared, proposed=proposed(config, prior, shape), private=private
        )
        return plan, shared

    def _change(self, urn, inputs, preview, outputs=None):
        result, shared = self._plan(urn, inputs, outputs)
        if not preview:
            planned = decode(result.state)
            result = self._terraform.call("ApplyResourceChange", **shared, planned=planned, private=result.private)
        return self._outputs(urn, result)

    def _outputs(self, urn, result):
        state, shape = decode(result.state), self._resource(urn)[1]
        raw = json.dumps([state, base64.b64encode(result.private).decode()])
        outputs = to_pulumi(state, shape) | {_RAW: raw}
        hidden = to_pulumi({name: state[name] for name, field in shape.fields.items() if field.sensitive}, shape)
        return state.get("id"), struct(outputs | {key: SECRET | {"value": outputs[key]} for key in [*hidden, _RAW]})

    @rpc
    def Check(self, request):
        type_name, shape = self._resource(request.urn)
        olds, news = plain(request.olds), plain(request.news)
        config = to_terraform(news, shape)
        field = next((name for name in _AUTO_NAMED if name in config and shape.fields[name].settable), None)
        if field and config[field] is None and not config.get(f"{field}_prefix"):
            (key,) = to_pulumi({field: ""}, shape)
            made_up = f"{request.urn.split('::')[-1]}-{hashlib.sha256(request.randomSeed).hexdigest()[:7]}"
            news |= {key: olds[key] if key in olds.get("__defaults", []) else made_up, "__defaults": [key]}
        self._terraform.call("ValidateResourceTypeConfig", type_name=type_name, config=to_terraform(news, shape))
        return proto.CheckResponse(inputs=struct(news))

    @rpc
    def Diff(self, request):
        news, shape = plain(request.news), self._resource(request.urn)[1]
        plan, shared = self._plan(request.urn, news, plain(request.olds))
        planned = decode(plan.state)
        changed = {name for name in planned if not same(planned[name], shared["prior"].get(name))}
        forcing = {path.steps[0].attribute_name for path in plan.requires_replace} - {"id"}
        has_fixed_name = "__defaults" not in news and any(shared["config"].get(name) for name in _AUTO_NAMED)
        return proto.DiffResponse(
            changes=proto.DiffResponse.DIFF_SOME if changed else proto.DiffResponse.DIFF_NONE,
            diffs=list(to_pulumi(dict.fromkeys(changed, UNKNOWN), shape)),
            replaces=list(to_pulumi(dict.fromkeys(changed & forcing, UNKNOWN), shape)),
            deleteBeforeReplace=has_fixed_name,
        )

    @rpc
    def Create(self, request):
        id_, outputs = self._change(request.urn, plain(request.properties), request.preview)
        return proto.CreateResponse(id="" if request.preview else id_, properties=outputs)

    @rpc
    def Update(self, request):
        _, outputs = self._change(request.urn, plain(request.news), request.preview, plain(request.olds))
        return proto.UpdateResponse(properties=outputs)

    @rpc
    def Delete(self, request):
        prior, private = _stored(plain(request.properties))
        type_name = self._resource(request.urn)[0]
        self._terraform.call(
            "ApplyResourceChange", type_name=type_name, prior=prior, planned=None, config=None, private=private
        )
        return empty_pb2.Empty()

    @rpc
    def Read(self, request):
        state, private = _stored(plain(request.properties))
        result = self._terraform.call(
            "ReadResource", type_name=self._resource(request.urn)[0], state=state, private=private
        )
        if decode(result.state) is None:
            return proto.ReadResponse()
        id_, outputs = self._outputs(request.urn, result)
        return proto.ReadResponse(id=id_, properties=outputs, inputs=request.inputs)

    @rpc
    def Invoke(self, request):
        type_name, shape = self._type(request.tok, self._terraform.data_sources)
        config = to_terraform(plain(request.args), shape)
        state = decode(self._terraform.call("ReadDataSource", type_name=type_name, config=config).state)
        return proto.InvokeResponse(**{"return": struct(to_pulumi(state, shape))})


def _stored(outputs):
    state, private = json.loads(outputs[_RAW])
    return state, base64.b64decode(private)
