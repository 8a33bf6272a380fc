"""Turn a Kubernetes cluster into a working GPU cluster."""
