name: gpufleet
description: Turns a Kubernetes cluster into a working GPU cluster
runtime:
  name: python
  options:
    virtualenv: .venv
stackConfigDir: stacks
