"""Programs that run in the cluster. Standard library only: they ship as source in a ConfigMap."""
