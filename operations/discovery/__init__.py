"""Write a stack file from a cluster's nodes, or from the EKS API."""
