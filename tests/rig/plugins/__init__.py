"""Stand-ins for Pulumi's provider plugins, which cannot be downloaded where the rig runs."""
