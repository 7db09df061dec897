"""What surrounds an engine's loop: stopping, checkpoints, progress, devices and limits."""
