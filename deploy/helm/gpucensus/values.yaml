image:
  # Where you pushed the image that deploy/container/Dockerfile builds.
  repository: gpucensus
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

secrets:
  # Make the CA and the tokens at install, and keep them at each upgrade. That takes a look at the cluster, which
  # `helm template` and Argo CD do not have: for those, set false and make the two Secrets once.
  create: true

collector:
  # False: agents alone, for a collector elsewhere. Its join token is then in the Secret NAME-agent.
  enabled: true
  # More than one needs PostgreSQL.
  replicas: 1
  postgres:
    # A Secret that holds postgres://USER:PASSWORD@HOST/NAME. Empty: SQLite on a volume.
    secret: ""
    key: uri
  volume:
    size: 10Gi
    # Empty: the cluster's default. SQLite needs a block or local volume, not NFS.
    storageClass: ""
  service:
    type: ClusterIP
    port: 7141
    annotations: {}
  # HOST:PORT at which clients outside the cluster reach the Service, for tokens and the certificate.
  advertise: []
  # More options of `gpucensus serve`, such as `retention: 400d`.
  options: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  priorityClassName: ""

agent:
  enabled: true
  # The folder of the host under which the driver's libraries are. The GPU Operator's and GKE's are found from /.
  driverRoot: /
  # The folder of the host that keeps the node's secret.
  stateDir: /var/lib/gpucensus-agent
  # For autoscaled nodes: each retires after an hour offline, and a new machine may reuse its name at once.
  ephemeral: false
  nfd:
    # Write labels for Node Feature Discovery.
    enabled: false
    dir: /etc/kubernetes/node-feature-discovery/features.d
  # Labels for each node in the inventory, such as `cluster: east`.
  labels: {}
  # More options of gpucensus-agent, such as `probe-timeout: 2m`.
  options: {}
  resources:
    requests: {cpu: 5m, memory: 32Mi}
  # Choose GPU nodes by a label that stays when their GPUs fail, or a sick node loses its agent.
  nodeSelector: {kubernetes.io/os: linux}
  # GPU nodes are usually tainted, and sick ones more so.
  tolerations: [{operator: Exists}]
  affinity: {}
  priorityClassName: ""
