"""A client for a Terraform provider, over version 5 of its plugin protocol."""

import functools
import json
import os
import subprocess
import uuid
from dataclasses import dataclass

import grpc
import msgpack
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tests.rig.paths import DOWNLOADS
from tests.rig.plugins.base import UNKNOWN, ProviderError

# Fields in the order of their numbers. "*" is repeated, and "-" a number that we skip.
_MESSAGES = {
    "Value": "msgpack:bytes",
    "Diagnostic": "severity:int64 summary:string detail:string attribute:Path",
    "Path": "steps:*Step",
    "Step": "attribute_name:string",
    "Schema": "- block:Block",
    "Block": "- attributes:*Attribute block_types:*NestedBlock",
    "Attribute": "name:string type:bytes - required:bool optional:bool computed:bool sensitive:bool",
    "NestedBlock": "type_name:string block:Block nesting:int64 - max_items:int64",
    "Entry": "key:string value:bytes",
    "GetSchemaIn": "",
    "GetSchemaOut": "provider:Schema resources:*Entry data_sources:*Entry diagnostics:*Diagnostic",
    "PrepareProviderConfigIn": "config:Value",
    "PrepareProviderConfigOut": "config:Value diagnostics:*Diagnostic",
    "ConfigureIn": "terraform_version:string config:Value",
    "ConfigureOut": "diagnostics:*Diagnostic",
    "ValidateResourceTypeConfigIn": "type_name:string config:Value",
    "ValidateResourceTypeConfigOut": "diagnostics:*Diagnostic",
    "PlanResourceChangeIn": "type_name:string prior:Value proposed:Value config:Value private:bytes",
    "PlanResourceChangeOut": "state:Value requires_replace:*Path private:bytes diagnostics:*Diagnostic",
    "ApplyResourceChangeIn": "type_name:string prior:Value planned:Value config:Value private:bytes",
    "ApplyResourceChangeOut": "state:Value private:bytes diagnostics:*Diagnostic",
    "ReadResourceIn": "type_name:string state:Value private:bytes",
    "ReadResourceOut": "state:Value diagnostics:*Diagnostic private:bytes",
    "ReadDataSourceIn": "type_name:string config:Value",
    "ReadDataSourceOut": "state:Value diagnostics:*Diagnostic",
}
_HANDSHAKE = {
    "PLUGIN_PROTOCOL_VERSIONS": "5",
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
}


@functools.cache
def _messages():
    Field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="rig.proto", package="rig", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field in enumerate(fields.split(), start=1):
            if field != "-":
                field_name, kind = field.split(":")
                label = Field.LABEL_REPEATED if kind.startswith("*") else Field.LABEL_OPTIONAL
                added = message.field.add(name=field_name, number=number, label=label)
                if kind.islower():
                    added.type = getattr(Field, f"TYPE_{kind.upper()}")
                else:
                    added.type, added.type_name = Field.TYPE_MESSAGE, f".rig.{kind.lstrip('*')}"
    types = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name
    return {name: message_factory.GetMessageClass(types[name]) for name in _MESSAGES}


@dataclass(frozen=True)
class Shape:
    """An attribute's or a block's type, in one form."""

    kind: str  # string, number, bool, dynamic, list, set, map or object
    item: "Shape | None" = None
    fields: "dict[str, Shape] | None" = None
    is_block: bool = False
    single: bool = False
    computed: bool = False
    settable: bool = True
    sensitive: bool = False


def _attribute_shape(type_, **flags):
    if isinstance(type_, str):
        return Shape(type_, **flags)
    kind, inner = type_[:2]
    if kind == "object":
        return Shape(kind, fields={name: _attribute_shape(each) for name, each in inner.items()}, **flags)
    return Shape(kind, item=_attribute_shape(inner), **flags)


def _block_shape(block):
    fields = {
        each.name: _attribute_shape(
            json.loads(each.type),
            computed=each.computed,
            settable=each.required or each.optional,
            sensitive=each.sensitive,
        )
        for each in block.attributes
    }
    for nested in block.block_types:
        inner, kind = _block_shape(nested.block), {2: "list", 3: "set"}.get(nested.nesting)
        fields[nested.type_name] = Shape(kind, inner, is_block=True, single=nested.max_items == 1) if kind else inner
    return Shape("object", fields=fields)


def _with_unknowns(value):
    if isinstance(value, dict):
        return {key: _with_unknowns(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_unknowns(item) for item in value]
    return msgpack.ExtType(0, b"\0") if value == UNKNOWN else value


def decode(value):
    return msgpack.unpackb(value.msgpack, ext_hook=lambda *_: UNKNOWN) if value.msgpack else None


class Terraform:
    def __init__(self, name):
        binary = next(DOWNLOADS.glob(f"providers/plugins/*/*/{name}/*/*/terraform-provider-*"))
        self._kept_schema = binary.with_name("schema.pb")
        self._process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", binary],
            env=os.environ | _HANDSHAKE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    @functools.cached_property
    def _channel(self):
        socket = self._process.stdout.readline().decode().split("|")[3]
        options = [("grpc.max_receive_message_length", -1), ("grpc.default_authority", "localhost")]
        return grpc.insecure_channel(f"unix://{socket}", options)

    def load_schema(self):
        """Asking for it takes a provider seconds, so it is asked once. Terraform keeps schemas too."""
        if not self._kept_schema.exists():
            draft = self._kept_schema.with_name(f"draft-{uuid.uuid4()}")
            draft.write_bytes(self.call("GetSchema").SerializeToString())
            draft.rename(self._kept_schema)
        schema = _messages()["GetSchemaOut"].FromString(self._kept_schema.read_bytes())
        self.provider_shape = _block_shape(schema.provider.block)
        self.resources = {entry.key: entry.value for entry in schema.resources}
        self.data_sources = {entry.key: entry.value for entry in schema.data_sources}

    @staticmethod
    @functools.cache
    def shape(raw_schema):
        return _block_shape(_messages()["Schema"].FromString(raw_schema).block)

    def call(self, method, **fields):
        request, response = _messages()[f"{method}In"], _messages()[f"{method}Out"]
        for name, value in fields.items():
            if request.DESCRIPTOR.fields_by_name[name].message_type:
                fields[name] = {"msgpack": msgpack.packb(_with_unknowns(value))}
        stub = self._channel.unary_unary(
            f"/tfplugin5.Provider/{method}", request.SerializeToString, response.FromString
        )
        answer = stub(request(**fields))
        if errors := [each for each in answer.diagnostics if each.severity == 1]:
            raise ProviderError(
                "; ".join(
                    f"{'.'.join(step.attribute_name for step in each.attribute.steps)} {each.summary} {each.detail}"
                    for each in errors
                )
            )
        return answer
