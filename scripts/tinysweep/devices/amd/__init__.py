"""AMD GPUs, for which code can be built."""
