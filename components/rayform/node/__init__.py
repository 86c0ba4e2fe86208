"""Code that runs on nodes. It imports nothing else of rayform, and nodes know it as `rayform_node`.

So its own imports are relative. It may use the standard library, `ray[default]` with its dependencies, and on a head
the cloud's SDK. `agent/` may use less. `setup/` holds the shell scripts that prepare a node.
"""
