"""The local target: the real `ray up` and autoscaler, with nodes as processes on this machine."""
