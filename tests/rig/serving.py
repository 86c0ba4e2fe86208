import logging
import ssl
import threading
from pathlib import Path

import trustme
from werkzeug.serving import make_server

from tests.rig.hosts import LAUNCHER

logging.getLogger("werkzeug").setLevel(logging.ERROR)


def serve(application, port=0, address=LAUNCHER, **options):
    """Serves a WSGI application to the tests and the hosts, until the tests end. Returns its URL."""
    server = make_server(address, port, application, threaded=True, **options)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{address}:{server.port}"


class Https:
    """Port 443, for clients that cannot be told another address. Routed names resolve to it, here and on the hosts."""

    def __init__(self, hosts):
        self._hosts, self._routes = hosts, {}
        self._authority = trustme.CA()
        self.certificate = self._authority.cert_pem.bytes().decode()
        hosts.files["etc/ssl/certs/ca-certificates.crt"] = self.certificate
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.sni_callback = self._choose_certificate
        serve(lambda environ, respond: self._routes[environ["HTTP_HOST"]](environ, respond), 443, ssl_context=context)

    def route(self, name, application):
        self._routes[name] = application
        self._hosts.names[name] = LAUNCHER
        with Path("/etc/hosts").open("a") as file:  # The sandbox has its own.
            print(LAUNCHER, name, file=file)

    def _choose_certificate(self, connection, name, _):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._authority.issue_cert(name).configure_cert(context)
        connection.context = context
