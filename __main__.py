"""The Pulumi program: one GpuCluster, from the stack's `gpufleet:cluster`."""

from gpufleet.components.program import run

run()
