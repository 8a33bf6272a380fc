# yaml-language-server: $schema=../config/stack.schema.json
config:
  gpufleet:cluster:
    name: dallas
    context: dallas-admin
    platform: metal
    kubernetes: "1.33.5"
    pools:
      mi250:
        accelerator: mi250
        os: ubuntu
        selector: {example.com/pool: mi250}
        taints: ["amd.com/gpu=present:NoSchedule"]
      mi300x:
        accelerator: mi300x
        os: ubuntu
        selector: {example.com/pool: mi300x}
        taints: ["amd.com/gpu=present:NoSchedule"]
        nodes: 2
    monitoring:
      storageClass: nfs-client
      nodeHealth: true
      site: {host: dallas.example.com}
      rdc: {image: "registry.example.com/rocm-rdc:6.2.1", push: true}
