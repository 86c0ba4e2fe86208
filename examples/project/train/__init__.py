"""A package that every node can import, since the spec names its project."""
