"""What Snakemake's rules run: `python -m tinysweep.jobs STAGE`."""
