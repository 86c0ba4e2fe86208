"""The Pulumi code that all targets share."""
