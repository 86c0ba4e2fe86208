"""Reaches a deployed cluster, from any machine that can read its stack."""
