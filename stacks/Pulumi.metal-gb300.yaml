# yaml-language-server: $schema=../config/stack.schema.json
config:
  gpufleet:cluster:
    name: nvl72
    context: nvl72-admin
    platform: metal
    kubernetes: "1.34.2"
    pools:
      rack:
        accelerator: gb300
        os: ubuntu
        selector: {example.com/pool: gb300}
        taints: ["nvidia.com/gpu=present:NoSchedule"]
        nodes: 18
        fabric:
          driver: {upgrade: rolling}
    validation: {conformance: true, performance: true}
