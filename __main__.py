"""Deploys the cluster that this stack's `rayform:spec` names."""

from rayform.stack import run

run()
