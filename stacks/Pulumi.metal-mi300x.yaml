# yaml-language-server: $schema=../config/stack.schema.json
config:
  gpufleet:cluster:
    name: instinct
    context: instinct-admin
    platform: metal
    kubernetes: "1.33.5"
    pools:
      train:
        accelerator: mi300x
        os: ubuntu
        selector: {example.com/pool: mi300x}
        taints: ["amd.com/gpu=present:NoSchedule"]
        nodes: 2
        fabric: {kind: ainic, count: 8}
    validation:
      conformance: true
      performance: true
      schedule: {cron: "0 3 * * *", checks: [gpu-stress, rails, all-reduce-node]}
    remediation: {maxParallel: 1}
    addons: [argo-workflows]
