"""A worker's supervisor. It passes the agent's heartbeat on, and drains the node when a spot notice comes."""

import itertools
import time

from ..agent.messages import Report
from ..ray_adapter.processes import is_alive, own_raylet
from ..ray_adapter.state import Ray
from . import old_environments
from .process import AgentLink

_STEP_SECONDS = 0.5
_STEPS_BETWEEN_HEARTBEATS = 20


def supervise(agent: AgentLink) -> None:
    """Returns when this node's Ray has ended."""
    if not (raylet := own_raylet()):
        return
    ray, is_draining = Ray(raylet.head_address), False
    old_environments.on_a_worker(ray)
    agent.announce()
    for step in itertools.count():
        if not is_alive(raylet.process):
            return
        if heartbeat := agent.heartbeat:
            is_news = bool(heartbeat.ends_at) and not is_draining
            if is_news:
                is_draining = ray.drain(raylet.node_id, heartbeat.ends_because, heartbeat.ends_at)
            if is_news or step % _STEPS_BETWEEN_HEARTBEATS == 0:
                ray.put_heartbeat(raylet.node_id, heartbeat)
                agent.send(Report())
        time.sleep(_STEP_SECONDS)
