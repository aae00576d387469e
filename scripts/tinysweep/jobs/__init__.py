"""What Snakemake's rules run: `python -m tinysweep.jobs --log=FILE STAGE`."""
