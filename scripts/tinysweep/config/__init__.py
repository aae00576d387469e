"""The configuration: plain data and its validation."""
