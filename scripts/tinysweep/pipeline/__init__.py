"""From settings to Snakemake's rules, and the jobs that they run. Planning imports no tinygrad, NumPy or pandas."""
