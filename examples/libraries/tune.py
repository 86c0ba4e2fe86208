"""A Ray Tune search whose results go to the cluster's storage.

rayform submit --working-dir examples/libraries -- python tune.py
"""

import os
import socket

from ray import tune


def objective(config: dict[str, float]) -> None:
    tune.report({"loss": (config["x"] - 3) ** 2, "node": socket.gethostname()})


if __name__ == "__main__":
    results = tune.Tuner(
        objective,
        param_space={"x": tune.grid_search([1, 2, 3, 4])},
        run_config=tune.RunConfig(name="search", storage_path=os.environ["RAYFORM_STORAGE"]),
    ).fit()
    best, nodes = results.get_best_result("loss", "min"), {each.metrics["node"] for each in results}
    print(f"Best x: {best.config['x']}, from {len(results)} trials on {len(nodes)} nodes")
