"""The processes that compile and launch, since any candidate may crash or hang."""
