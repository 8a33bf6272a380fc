description: gpufleet's rules for GPU clusters
version: 0.1.0
runtime:
  name: python
  options:
    virtualenv: ../../.venv
