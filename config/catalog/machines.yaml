# `nics` is the most fabric interfaces that a machine takes. On AWS a node has what its launch template attached.

# Google Cloud
a2-highgpu-1g: {platform: gke, accelerator: a100, gpus: 1, memory: 40}
a2-highgpu-2g: {platform: gke, accelerator: a100, gpus: 2, memory: 40}
a2-highgpu-4g: {platform: gke, accelerator: a100, gpus: 4, memory: 40}
a2-highgpu-8g: {platform: gke, accelerator: a100, gpus: 8, memory: 40}
a2-megagpu-16g: {platform: gke, accelerator: a100, gpus: 16, memory: 40}
a2-ultragpu-1g: {platform: gke, accelerator: a100, gpus: 1, memory: 80}
a2-ultragpu-2g: {platform: gke, accelerator: a100, gpus: 2, memory: 80}
a2-ultragpu-4g: {platform: gke, accelerator: a100, gpus: 4, memory: 80}
a2-ultragpu-8g: {platform: gke, accelerator: a100, gpus: 8, memory: 80}
a3-highgpu-1g: {platform: gke, accelerator: h100, gpus: 1, memory: 80}
a3-highgpu-2g: {platform: gke, accelerator: h100, gpus: 2, memory: 80}
a3-highgpu-4g: {platform: gke, accelerator: h100, gpus: 4, memory: 80}
a3-highgpu-8g: {platform: gke, accelerator: h100, gpus: 8, memory: 80}
a3-megagpu-8g:
  platform: gke
  accelerator: h100
  gpus: 8
  memory: 80
  fabric: tcpxo
  nics: 8
  networks: [vpc1, vpc2, vpc3, vpc4, vpc5, vpc6, vpc7, vpc8]
a3-ultragpu-8g: &a3-ultra
  platform: gke
  accelerator: h200
  gpus: 8
  fabric: gib
  nics: 8
  networks: [rdma-0, rdma-1, rdma-2, rdma-3, rdma-4, rdma-5, rdma-6, rdma-7]
a4-highgpu-8g: {<<: *a3-ultra, accelerator: b200}
a4x-highgpu-4g: {platform: gke, accelerator: gb200, gpus: 4, fabric: gib, nics: 4, networks: [rdma-0, rdma-1, rdma-2, rdma-3]}
a4x-maxgpu-4g-metal:
  platform: gke
  accelerator: gb300
  gpus: 4
  fabric: gib
  ownFabricSetup: Google's asapd-lite DaemonSet and RDMA networks, and gIB in the workload's image
g2-standard-4: {platform: gke, accelerator: l4, gpus: 1}
g2-standard-8: {platform: gke, accelerator: l4, gpus: 1}
g2-standard-12: {platform: gke, accelerator: l4, gpus: 1}
g2-standard-16: {platform: gke, accelerator: l4, gpus: 1}
g2-standard-24: {platform: gke, accelerator: l4, gpus: 2}
g2-standard-32: {platform: gke, accelerator: l4, gpus: 1}
g2-standard-48: {platform: gke, accelerator: l4, gpus: 4}
g2-standard-96: {platform: gke, accelerator: l4, gpus: 8}
g4-standard-48: {platform: gke, accelerator: rtx-pro-6000, gpus: 1}
g4-standard-96: {platform: gke, accelerator: rtx-pro-6000, gpus: 2}
g4-standard-192: {platform: gke, accelerator: rtx-pro-6000, gpus: 4}
g4-standard-384: {platform: gke, accelerator: rtx-pro-6000, gpus: 8}
n1-standard-2: {platform: gke, accelerator: t4}
n1-standard-4: {platform: gke, accelerator: t4}
n1-standard-8: {platform: gke, accelerator: t4}
n1-standard-16: {platform: gke, accelerator: t4}
n1-standard-32: {platform: gke, accelerator: t4}
n1-standard-64: {platform: gke, accelerator: t4}
n1-standard-96: {platform: gke, accelerator: t4}
n1-highmem-2: {platform: gke, accelerator: t4}
n1-highmem-4: {platform: gke, accelerator: t4}
n1-highmem-8: {platform: gke, accelerator: t4}
n1-highmem-16: {platform: gke, accelerator: t4}
n1-highmem-32: {platform: gke, accelerator: t4}
n1-highmem-64: {platform: gke, accelerator: t4}
n1-highmem-96: {platform: gke, accelerator: t4}
n1-highcpu-2: {platform: gke, accelerator: t4}
n1-highcpu-4: {platform: gke, accelerator: t4}
n1-highcpu-8: {platform: gke, accelerator: t4}
n1-highcpu-16: {platform: gke, accelerator: t4}
n1-highcpu-32: {platform: gke, accelerator: t4}
n1-highcpu-64: {platform: gke, accelerator: t4}
n1-highcpu-96: {platform: gke, accelerator: t4}

# AWS. EFA is on without asking only on the multi-GPU p-series.
p4d.24xlarge: {platform: eks, accelerator: a100, gpus: 8, memory: 40, fabric: efa, nics: 4}
p4de.24xlarge: {platform: eks, accelerator: a100, gpus: 8, memory: 80, fabric: efa, nics: 4}
p5.48xlarge: {platform: eks, accelerator: h100, gpus: 8, memory: 80, fabric: efa, nics: 32}
p5e.48xlarge: {platform: eks, accelerator: h200, gpus: 8, fabric: efa, nics: 32}
p5en.48xlarge: {platform: eks, accelerator: h200, gpus: 8, fabric: efa, nics: 16}
p6-b200.48xlarge: {platform: eks, accelerator: b200, gpus: 8, fabric: efa, nics: 8}
p6-b300.48xlarge: {platform: eks, accelerator: b300, gpus: 8, fabric: efa, nics: 16}
p6e-gb200.36xlarge: {platform: eks, accelerator: gb200, gpus: 4, fabric: efa, nics: 16, usualNics: 4}
p6e-gb300.36xlarge: {platform: eks, accelerator: gb300, gpus: 4, fabric: efa, nics: 16, usualNics: 4}
p5.4xlarge: {platform: eks, accelerator: h100, gpus: 1, memory: 80, fabric: efa, nics: 1, fabricByDefault: false}
g4dn.xlarge: {platform: eks, accelerator: t4, gpus: 1}
g4dn.2xlarge: {platform: eks, accelerator: t4, gpus: 1}
g4dn.4xlarge: {platform: eks, accelerator: t4, gpus: 1}
g4dn.8xlarge: {platform: eks, accelerator: t4, gpus: 1, fabric: efa, nics: 1, fabricByDefault: false}
g4dn.12xlarge: {platform: eks, accelerator: t4, gpus: 4, fabric: efa, nics: 1, fabricByDefault: false}
g4dn.16xlarge: {platform: eks, accelerator: t4, gpus: 1, fabric: efa, nics: 1, fabricByDefault: false}
g4dn.metal: {platform: eks, accelerator: t4, gpus: 8, fabric: efa, nics: 1, fabricByDefault: false}
g5.xlarge: {platform: eks, accelerator: a10g, gpus: 1}
g5.2xlarge: {platform: eks, accelerator: a10g, gpus: 1}
g5.4xlarge: {platform: eks, accelerator: a10g, gpus: 1}
g5.8xlarge: {platform: eks, accelerator: a10g, gpus: 1, fabric: efa, nics: 1, fabricByDefault: false}
g5.12xlarge: {platform: eks, accelerator: a10g, gpus: 4, fabric: efa, nics: 1, fabricByDefault: false}
g5.16xlarge: {platform: eks, accelerator: a10g, gpus: 1, fabric: efa, nics: 1, fabricByDefault: false}
g5.24xlarge: {platform: eks, accelerator: a10g, gpus: 4, fabric: efa, nics: 1, fabricByDefault: false}
g5.48xlarge: {platform: eks, accelerator: a10g, gpus: 8, fabric: efa, nics: 1, fabricByDefault: false}
g6.xlarge: {platform: eks, accelerator: l4, gpus: 1}
g6.2xlarge: {platform: eks, accelerator: l4, gpus: 1}
g6.4xlarge: {platform: eks, accelerator: l4, gpus: 1}
g6.8xlarge: {platform: eks, accelerator: l4, gpus: 1, fabric: efa, nics: 1, fabricByDefault: false}
g6.12xlarge: {platform: eks, accelerator: l4, gpus: 4, fabric: efa, nics: 1, fabricByDefault: false}
g6.16xlarge: {platform: eks, accelerator: l4, gpus: 1, fabric: efa, nics: 1, fabricByDefault: false}
g6.24xlarge: {platform: eks, accelerator: l4, gpus: 4, fabric: efa, nics: 1, fabricByDefault: false}
g6.48xlarge: {platform: eks, accelerator: l4, gpus: 8, fabric: efa, nics: 1, fabricByDefault: false}
gr6.4xlarge: {platform: eks, accelerator: l4, gpus: 1}
gr6.8xlarge: {platform: eks, accelerator: l4, gpus: 1, fabric: efa, nics: 1, fabricByDefault: false}
g6e.xlarge: {platform: eks, accelerator: l40s, gpus: 1}
g6e.2xlarge: {platform: eks, accelerator: l40s, gpus: 1}
g6e.4xlarge: {platform: eks, accelerator: l40s, gpus: 1}
g6e.8xlarge: {platform: eks, accelerator: l40s, gpus: 1, fabric: efa, nics: 1, fabricByDefault: false}
g6e.12xlarge: {platform: eks, accelerator: l40s, gpus: 4, fabric: efa, nics: 1, fabricByDefault: false}
g6e.16xlarge: {platform: eks, accelerator: l40s, gpus: 1, fabric: efa, nics: 1, fabricByDefault: false}
g6e.24xlarge: {platform: eks, accelerator: l40s, gpus: 4, fabric: efa, nics: 2, fabricByDefault: false}
g6e.48xlarge: {platform: eks, accelerator: l40s, gpus: 8, fabric: efa, nics: 4, fabricByDefault: false}
g7e.2xlarge: {platform: eks, accelerator: rtx-pro-6000, gpus: 1}
g7e.4xlarge: {platform: eks, accelerator: rtx-pro-6000, gpus: 1}
g7e.8xlarge: {platform: eks, accelerator: rtx-pro-6000, gpus: 1, fabric: efa, nics: 1, fabricByDefault: false}
g7e.12xlarge: {platform: eks, accelerator: rtx-pro-6000, gpus: 2, fabric: efa, nics: 1, fabricByDefault: false}
g7e.24xlarge: {platform: eks, accelerator: rtx-pro-6000, gpus: 4, fabric: efa, nics: 2, fabricByDefault: false}
g7e.48xlarge: {platform: eks, accelerator: rtx-pro-6000, gpus: 8, fabric: efa, nics: 4, fabricByDefault: false}
