# yaml-language-server: $schema=../config/stack.schema.json
config:
  gpufleet:cluster:
    name: pretraining
    context: gke_acme_us-east4_pretraining
    platform: gke
    kubernetes: "1.33.5-gke.1200000"
    system:
      selector: {cloud.google.com/gke-nodepool: system}
    pools:
      train:
        accelerator: h100
        os: cos
        machine: a3-megagpu-8g
        selector: {cloud.google.com/gke-nodepool: train}
        nodes: 2
    addons: [kubeflow-trainer]
