"""Builds a node's environments, and switches between them. An environment is a venv and a set of variables.

This runs before any of them exists, so it uses the machine's or the image's own Python, 3.8 or newer, and the standard
library alone.
"""
