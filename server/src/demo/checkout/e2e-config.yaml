intervals:
  default/wait-cluster: ["15m", "10s"]
  default/wait-control-plane: ["20m", "10s"]
  # Three nodes, one after another.
  ha/wait-control-plane: ["20m", "10s"]
  default/wait-worker-nodes: ["25m", "10s"]
  default/wait-delete-cluster: ["30m", "10s"]
