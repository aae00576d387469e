"""What the rules run: `python -m tinysweep.pipeline.jobs JOB --option VALUE...`. Each job is one function."""
