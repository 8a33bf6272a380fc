# yaml-language-server: $schema=../config/stack.schema.json
config:
  gpufleet:cluster:
    name: intake
    context: intake-admin
    platform: metal
    kubernetes: "1.33.5"
    pools:
      mi300x:
        accelerator: mi300x
        os: ubuntu
        selector: {example.com/pool: mi300x}
        nodes: {min: 0}
        fabric: {kind: ainic, count: 8}
    provisioning:
      context: management-admin
      endpoint: https://maas.example.com:5443/MAAS
      pools:
        mi300x: {replicas: 200, tags: [mi300x], image: custom/u-2204-0-k-1335-0}
    intake:
      maxParallel: 40
      recipes: [gst_single, iet_stress, babel, pbqt_single, pebb_single]
