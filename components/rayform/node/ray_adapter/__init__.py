"""Every use of Ray's private parts on a node. tests/node/test_ray_adapter.py fails when Ray changes one."""
