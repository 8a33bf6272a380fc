# yaml-language-server: $schema=../config/stack.schema.json
config:
  gpufleet:cluster:
    name: research
    context: gke_acme_us-central1_research
    platform: gke
    kubernetes: "1.33.5-gke.1200000"
    pools:
      train:
        accelerator: a100
        os: cos
        machine: a2-highgpu-8g
        selector: {cloud.google.com/gke-nodepool: train}
        taints: ["nvidia.com/gpu=present:NoSchedule"]
        nodes: 2
    addons: [kubeflow-trainer]
