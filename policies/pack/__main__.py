from gpufleet.policies.crossguard import serve

serve()
