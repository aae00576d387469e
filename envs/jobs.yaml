# The rules' environment under `--sdm conda`. jobs.post-deploy.sh adds the pinned packages and tinysweep itself.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pip
