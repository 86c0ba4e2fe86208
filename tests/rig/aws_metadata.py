"""EC2's instance metadata service, as far as spot notices go. It listens at one of the rig's own addresses."""

import json
import secrets
import time

from werkzeug import Request, Response

from tests.rig.serving import serve


class InstanceMetadata:
    def __init__(self):
        self._notices, self._tokens = {}, set()
        self.url = serve(self._answer)

    def give_notice(self, instance, seconds=120):
        """Returns when the instance is to be terminated, which is left to the caller."""
        self._notices[instance.private_ip] = end = int(time.time()) + seconds
        return end

    @Request.application
    def _answer(self, request):
        if request.path == "/latest/api/token":
            if request.method != "PUT" or "X-aws-ec2-metadata-token-ttl-seconds" not in request.headers:
                return Response(status=400)
            self._tokens.add((request.remote_addr, token := secrets.token_hex()))
            return Response(token)
        if (request.remote_addr, request.headers.get("X-aws-ec2-metadata-token")) not in self._tokens:
            return Response(status=401)
        if request.path != "/latest/meta-data/spot/instance-action" or request.remote_addr not in self._notices:
            return Response(status=404)
        end = time.strftime("%FT%TZ", time.gmtime(self._notices[request.remote_addr]))
        return Response(json.dumps({"action": "terminate", "time": end}))
