#!/bin/bash
# Snakemake makes the environment again when this file changes. requirements.lock: 68757a6f
set -euo pipefail
python -m pip install --quiet --requirement "$TINYSWEEP_WORKFLOW/envs/requirements.lock"
# A copy of the package would go stale. This finds the running workflow's own, after all that is installed here.
echo 'import os, sys; sys.path += filter(None, [os.environ.get("TINYSWEEP_PARENT")])' \
  >"$(python -c 'import site; print(site.getsitepackages()[0])')/tinysweep.pth"
