# yaml-language-server: $schema=../config/stack.schema.json
config:
  gpufleet:cluster:
    name: training
    context: arn:aws:eks:us-east-2:111122223333:cluster/training
    platform: eks
    region: us-east-2
    kubernetes: "1.33"
    pools:
      train:
        accelerator: h100
        os: al2023
        machine: p5.48xlarge
        selector: {eks.amazonaws.com/nodegroup: train}
        taints: ["nvidia.com/gpu=true:NoSchedule"]
        nodes: {min: 2, max: 8}
