"""The parts of Pulumi's provider protocol that every stand-in answers alike."""

import functools
import traceback

import grpc
from google.protobuf import empty_pb2, json_format, struct_pb2
from pulumi.runtime.proto import plugin_pb2, provider_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as proto

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
SECRET = {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270"}


class ProviderError(Exception):
    pass


def plain(struct):
    return json_format.MessageToDict(struct)


def struct(mapping):
    return json_format.ParseDict(mapping, struct_pb2.Struct())


def rpc(method):
    @functools.wraps(method)
    def answer(self, request, context):
        try:
            return method(self, request)
        except ProviderError as error:
            context.abort(grpc.StatusCode.UNKNOWN, str(error)[-12000:])
        except Exception:
            context.abort(grpc.StatusCode.UNKNOWN, traceback.format_exc()[-12000:])

    return answer


class Provider(provider_pb2_grpc.ResourceProviderServicer):
    """It does not accept secrets, so the engine unwraps them and marks the outputs of the same name."""

    def __init__(self, version):
        self.version = version

    def configure(self, settings):
        pass

    @rpc
    def GetPluginInfo(self, request):
        return plugin_pb2.PluginInfo(version=self.version)

    @rpc
    def CheckConfig(self, request):
        return proto.CheckResponse(inputs=request.news)

    @rpc
    def DiffConfig(self, request):
        return proto.DiffResponse()

    @rpc
    def Configure(self, request):
        self.configure(plain(request.args))
        return proto.ConfigureResponse(supportsPreview=True)

    @rpc
    def Cancel(self, request):
        return empty_pb2.Empty()
