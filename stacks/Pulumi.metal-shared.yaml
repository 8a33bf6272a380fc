# yaml-language-server: $schema=../config/stack.schema.json
config:
  gpufleet:cluster:
    name: shared
    context: shared-admin
    platform: metal
    kubernetes: "1.34.2"
    intent: inference
    pools:
      notebooks:
        accelerator: l40s
        gpus: 4
        os: ubuntu
        selector: {example.com/pool: notebooks}
        sharing: {mode: hami}
      serving:
        accelerator: mi300x
        os: ubuntu
        selector: {example.com/pool: serving}
        sharing: {mode: hami}
      train:
        accelerator: h100
        os: ubuntu
        intent: training
        selector: {example.com/pool: train}
        taints: ["nvidia.com/gpu=present:NoSchedule"]
    quotas:
      research: {gpus: 8, gpuMemory: 160Gi}
