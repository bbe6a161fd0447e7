# A CPU-only try-out. postBuild adds asc_notebook and its other dependencies.
name: asc_notebook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  # From PyPI, torch would be a CUDA build of several gigabytes.
  - pytorch-cpu=2.13.0
  - pip
