"""The one path that every candidate takes: compile, verify and time, each in a worker that may die."""
