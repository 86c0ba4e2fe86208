"""The service that systemd runs on every node, as root and outside any container.

It must work where the set-up failed, so it uses the machine's own Python, 3.8 or newer, and the standard library alone.
Whatever needs Ray is left to the supervisor, which it runs in Ray's environment.
"""
