"""Calls to the clouds' APIs that the head and the launcher share."""
