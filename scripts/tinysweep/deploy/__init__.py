"""Takes a run's winners to the user's own program."""
