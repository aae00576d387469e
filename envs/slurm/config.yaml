# Snakemake's profile for a SLURM cluster: `tinysweep run --slurm`, or `snakemake --profile envs/slurm`.
# Partitions, GPUs, memory and time come from each device's `slurm:` section: see docs/clusters.md.
executor: slurm
jobs: 50
local-cores: 2  # tables and figures are made on the login node
keep-going: true  # one device's trouble does not stop the others
rerun-incomplete: true
latency-wait: 60  # a shared file system shows new files late
slurm-pass-command-as-script: true  # paths with spaces survive
