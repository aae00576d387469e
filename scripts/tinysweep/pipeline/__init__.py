"""What the Snakefile calls while it plans. It must load quickly, so it imports no tinygrad, NumPy or pandas."""
