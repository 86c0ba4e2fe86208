"""The AWS target. Its components, each usable alone, are in `network`, `identity`, `images` and `templates`."""
