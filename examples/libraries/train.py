"""A Ray Train loop that saves a checkpoint after each epoch. A later run goes on from the last one.

rayform submit --working-dir examples/libraries -- python train.py --epochs 2
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from ray import train
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer


def loop(config: dict[str, int]) -> None:
    state = {"epoch": 0, "weight": 0.0}
    if saved := train.get_checkpoint():
        with saved.as_directory() as folder:
            state = json.loads(Path(folder, "state.json").read_text())
    first_epoch = state["epoch"] + 1
    while state["epoch"] < config["epochs"]:
        # One step of gradient descent on (weight - 3) ** 2.
        state = {"epoch": state["epoch"] + 1, "weight": state["weight"] - 0.25 * 2 * (state["weight"] - 3)}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "state.json").write_text(json.dumps(state))
            is_first = train.get_context().get_world_rank() == 0
            checkpoint = train.Checkpoint.from_directory(folder) if is_first else None
            train.report(state | {"first_epoch": first_epoch}, checkpoint=checkpoint)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--storage-path", default=os.environ.get("RAYFORM_STORAGE"))
    arguments = parser.parse_args()
    metrics = (
        DataParallelTrainer(
            loop,
            train_loop_config={"epochs": arguments.epochs},
            scaling_config=train.ScalingConfig(num_workers=2, placement_strategy="SPREAD"),
            # The same name and path make a later run resume.
            run_config=train.RunConfig(
                name="descent",
                storage_path=arguments.storage_path,
                checkpoint_config=train.CheckpointConfig(num_to_keep=1),
            ),
        )
        .fit()
        .metrics
    )
    print(f"Ran epochs {metrics['first_epoch']} to {metrics['epoch']}; the weight is {metrics['weight']}")
