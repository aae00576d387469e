"""This machine's processor, with C from clang."""
