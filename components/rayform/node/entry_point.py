"""Runs one module of this package. It is copied beside `rayform_node` under each of the names below.

Stored Ray configs and launchers of other releases call these names, with the same arguments. Do not change them.
"""

import importlib
from pathlib import Path

ON_VMS = {
    "node_agent": "agent.service",
    "autoscaler": "supervisor.autoscaler",
    "end_cluster": "supervisor.end_cluster",
    "has_joined": "supervisor.has_joined",
    "monitoring": "monitoring",
    "place_files": "software.files",
    "retire_workers": "supervisor.retire_workers",
    "software": "software.main",
    "start_job": "supervisor.specs_job",
    "status": "supervisor.status",
    "supervisor": "supervisor.main",
    "update_workers": "supervisor.update_workers",
}
ON_SLURM = {"agent": "slurm.agent", "head_duties": "slurm.head", "update_software": "slurm.environments"}

if __name__ == "__main__":
    importlib.import_module("rayform_node.quick_exit").skip_the_last_collection()
    importlib.import_module(f"rayform_node.{(ON_VMS | ON_SLURM)[Path(__file__).stem]}").main()
