# From the top of a checkout: conda env create -f envs/conda.yaml && conda activate tinysweep && pip install --no-deps .
name: tinysweep
channels: [conda-forge]
dependencies:
  - python=3.12
  - pip
  - pip:
      - -r requirements.lock
