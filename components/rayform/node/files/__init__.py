"""Puts the spec's `files` on nodes, and keeps them current."""
