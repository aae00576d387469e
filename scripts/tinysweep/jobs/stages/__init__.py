"""The stages that work on one device: one file each, with `run(spec)`."""
