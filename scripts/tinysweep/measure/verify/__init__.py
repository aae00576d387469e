"""What a kernel or a model must give, and the checks against it."""
