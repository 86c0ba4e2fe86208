"""The GCP target. Its components, each usable alone, are in `network`, `identity`, `images` and `services`."""
