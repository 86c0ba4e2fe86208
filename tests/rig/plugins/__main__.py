"""`python -m tests.rig.plugins NAME VERSION ENGINE`: serves one plugin to the Pulumi engine."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from pulumi.runtime.proto import provider_pb2_grpc

from tests.rig.plugins.bridge import Bridge
from tests.rig.plugins.command import CommandProvider

name, version = sys.argv[1:3]
server = grpc.server(ThreadPoolExecutor(32), options=[("grpc.max_receive_message_length", -1)])
provider = CommandProvider(version, engine=sys.argv[-1]) if name == "command" else Bridge(name, version)
provider_pb2_grpc.add_ResourceProviderServicer_to_server(provider, server)
print(server.add_insecure_port("127.0.0.1:0"), flush=True)
server.start()
signal.signal(signal.SIGINT, signal.SIG_DFL)
server.wait_for_termination()
