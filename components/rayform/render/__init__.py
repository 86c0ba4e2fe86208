"""Spec and resolved ids in, Ray config out. Pure: no Pulumi and no network."""
