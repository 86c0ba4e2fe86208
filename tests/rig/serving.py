import logging
import threading

from werkzeug.serving import make_server

from tests.rig.hosts import LAUNCHER

logging.getLogger("werkzeug").setLevel(logging.ERROR)


def serve(application, port=0, **options):
    """Serves a WSGI application to the tests and the hosts, until the tests end. Returns its URL."""
    server = make_server(LAUNCHER, port, application, threaded=True, **options)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{LAUNCHER}:{server.port}"
