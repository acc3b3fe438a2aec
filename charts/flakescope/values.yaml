image:
  repository: ghcr.io/OWNER/flakescope
  # By default, the chart's appVersion.
  tag: ""
  pullSecrets: []

# The text of flakescope.toml. Pass yours with --set-file config=flakescope.toml.
config: ""

# A Secret whose keys become environment variables, such as GITHUB_TOKEN, FLAKESCOPE_TOKEN and PGPASSWORD.
existingSecret: ""
# More variables, as in a container's `env`.
env: []

# A postgres:// URL without its password. Without one, SQLite is kept on a volume, and there is one replica.
database: ""
replicas: 1

persistence:
  size: 10Gi
  storageClass: ""

serviceAccount:
  # For workload identity, to read a private bucket.
  annotations: {}

# Anyone who reaches the pages can read them, unless the config sets `read` under [serve].
ingress:
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

resources:
  requests:
    cpu: 250m
    memory: 512Mi
  limits:
    memory: 2Gi

podAnnotations: {}
nodeSelector: {}
tolerations: []
