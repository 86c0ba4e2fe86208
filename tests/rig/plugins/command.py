"""command:local:Command, as pulumi-command 1.2 behaves according to its source."""

import contextlib
import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import empty_pb2
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as proto

from tests.rig.plugins.base import UNKNOWN, Provider, ProviderError, plain, rpc, struct


class CommandProvider(Provider):
    def __init__(self, version, engine):
        super().__init__(version)
        self._running, self._engine = set(), engine_pb2_grpc.EngineStub(grpc.insecure_channel(engine))

    def _read(self, stream, is_logged, urn):
        """Each line goes to the engine as it comes, as the resource's status."""
        lines = []
        for line in stream:
            lines.append(line)
            if is_logged:
                self._engine.Log(
                    engine_pb2.LogRequest(severity="INFO", message=line.rstrip("\r\n"), urn=urn, ephemeral=True)
                )
        return "".join(lines)

    def _run(self, command, inputs, preview, previous=None, urn=""):
        if preview:
            return inputs | {"stdout": UNKNOWN, "stderr": UNKNOWN}
        if not command:
            return inputs | {"stdout": "", "stderr": ""}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = os.environ | inputs.get("environment", {})
        if previous and inputs.get("addPreviousOutputInEnv", True):
            environment["PULUMI_COMMAND_STDOUT"] = previous["stdout"]
        process = subprocess.Popen(["/bin/sh", "-c", command], env=environment, text=True, **pipes)
        self._running.add(process)
        logged = inputs.get("logging", "stdoutAndStderr").lower()
        with process, ThreadPoolExecutor(2) as pool:
            reading = [
                pool.submit(self._read, getattr(process, each), each in logged, urn) for each in ("stdout", "stderr")
            ]
            with contextlib.suppress(BrokenPipeError), process.stdin:
                process.stdin.write(inputs.get("stdin", ""))
            stdout, stderr = (each.result() for each in reading)
        self._running.discard(process)
        if process.returncode:
            raise ProviderError(f'exit status {process.returncode}: running "{command}":\n{stdout}{stderr}')
        return inputs | {"stdout": stdout.removesuffix("\n"), "stderr": stderr.removesuffix("\n")}

    @rpc
    def Check(self, request):
        return proto.CheckResponse(inputs=request.news)

    @rpc
    def Diff(self, request):
        olds, news = plain(request.olds), plain(request.news)
        changed = [key for key in {*olds, *news} - {"stdout", "stderr"} if olds.get(key) != news.get(key)]
        return proto.DiffResponse(
            changes=proto.DiffResponse.DIFF_SOME if changed else proto.DiffResponse.DIFF_NONE,
            diffs=changed,
            replaces=[key for key in changed if key == "triggers"],
        )

    @rpc
    def Create(self, request):
        inputs = plain(request.properties)
        outputs = self._run(inputs.get("create"), inputs, request.preview, urn=request.urn)
        return proto.CreateResponse(id="" if request.preview else uuid.uuid4().hex, properties=struct(outputs))

    @rpc
    def Update(self, request):
        inputs = plain(request.news)
        outputs = self._run(
            inputs.get("update") or inputs.get("create"), inputs, request.preview, plain(request.olds), request.urn
        )
        return proto.UpdateResponse(properties=struct(outputs))

    @rpc
    def Delete(self, request):
        state = plain(request.properties)
        self._run(state.get("delete"), state, preview=False, urn=request.urn)
        return empty_pb2.Empty()

    @rpc
    def Invoke(self, request):
        arguments = plain(request.args)
        return proto.InvokeResponse(**{"return": struct(self._run(arguments["command"], arguments, preview=False))})

    @rpc
    def Read(self, request):
        return proto.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)

    @rpc
    def Cancel(self, request):
        for process in list(self._running):
            process.kill()
        return empty_pb2.Empty()
