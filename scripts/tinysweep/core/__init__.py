"""Plain data: programs, problems, and the records that are stored."""
