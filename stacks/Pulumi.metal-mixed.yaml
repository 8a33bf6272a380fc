# yaml-language-server: $schema=../config/stack.schema.json
config:
  gpufleet:cluster:
    name: mixed
    context: mixed-admin
    platform: metal
    kubernetes: "1.34.2"
    pools:
      h100:
        accelerator: h100
        os: ubuntu
        selector: {example.com/pool: h100}
        taints: ["nvidia.com/gpu=present:NoSchedule"]
        nodes: 2
        fabric: {kind: infiniband}
      mi355x:
        accelerator: mi355x
        os: ubuntu
        selector: {example.com/pool: mi355x}
        taints: ["amd.com/gpu=present:NoSchedule"]
        nodes: 2
        driver: {source: operator, image: registry.example.com/drivers/amdgpu}
        fabric: {kind: ainic, count: 8}
    addons: [kubeflow-trainer]
