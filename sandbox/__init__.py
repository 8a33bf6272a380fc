"""A real control plane on loopback, with simulated nodes, to rehearse a stack on."""
