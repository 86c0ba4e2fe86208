"""Code that runs on nodes. It imports nothing else of rayform, and nodes know it as `rayform_node`."""
