fleet:
  # Required: s3://BUCKET[/PREFIX], gs://... or az://...
  sharedStore: ""
  # NATS 2.10 or later, with JetStream. With a password, leave this empty and put KILN_NATS among the credentials.
  nats: []

# Variables for every node, such as KILN_NATS and AWS_SECRET_ACCESS_KEY: a Secret of yours, or values for one of the chart's.
credentials:
  existingSecret: ""
  variables: {}

access:
  # The file that `kilnd token` writes: a Secret of yours with the key "tokens", or the file's text.
  tokensSecret: ""
  tokens: ""
  # A kubernetes.io/tls Secret, for the names of both Services. Tokens need it.
  tlsSecret: ""
  # In place of tokens: let every pod that can connect compile.
  allowUnauthenticated: false

# Ports for other tools' caches, on every node and both Services. Bazel's gRPC API needs none: it is on 7070.
# They have TLS if access.tlsSecret is set, unless tls is false, as ccache and Triton need. Tokens then travel in clear text.
toolCaches:
  # HTTP and WebDAV, on 7072.
  http: { enabled: false, tls: true }
  # The Redis protocol, on 7073.
  redis: { enabled: false, tls: true }

# More keys of kilnd's config file, for every node, such as tenant-size: [research=20GiB] or otlp-endpoint.
config:
  log-format: json

# A daemon without workers on every node. The Service RELEASE-kiln leads a pod to the one beside it.
cache:
  image: { repository: kiln-cache, tag: "" }
  config:
    max-size: 10GiB
  # A Secret whose variables win over the credentials: this role needs fewer rights in the bucket.
  existingSecret: ""
  # The store's volume; an emptyDir if this is empty. It must be writable by user 10001.
  volume: {}
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  affinity: {}
  tolerations: [{ operator: Exists }]

# The pool that compiles.
compile:
  image: { repository: kiln, tag: "" }
  replicas: 2
  autoscaling: { enabled: false, minReplicas: 2, maxReplicas: 20, cpuUtilization: 70 }
  # Keep workers times job-memory under the memory limit, or one large job can take the pod down.
  config:
    max-size: 10GiB
    workers: 4
    job-memory: 4GiB
  existingSecret: ""
  volume: {}
  resources:
    requests: { cpu: "4", memory: 4Gi }
    limits: { memory: 18Gi }
  nodeSelector: {}
  affinity: {}
  tolerations: []

# How long a pod may take to finish its work, in seconds.
shutdownGrace: 600
imagePullSecrets: []
# For an identity that the cloud gives to pods.
serviceAccount:
  annotations: {}
# More files for every node, such as NATS credentials or a cloud's key file.
extraVolumes: []
extraVolumeMounts: []

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}
  # With tokens: a Secret whose key "token" is one that may read.
  tokenSecret: ""
  # With TLS: as in a PodMonitor. The server's name is filled in.
  tlsConfig: {}
