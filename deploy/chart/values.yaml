image:
  # Required. Build it from the Dockerfile, and push it where your nodes can pull it.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The options of `automaton init`. They are read once, when the volume is empty.
agent:
  # false leaves the volume empty, for an agent that you restore or create by hand.
  create: true
  # The release's name if empty.
  name: ""
  genesis: ""
  model: openai:gpt-5.2
  cheapModel: ""
  cheapestModel: ""
  baseUrl: ""
  budget: "5"
  network: none
  creator: ""
  message: ""
  # Encrypts the wallet's key with the secret AUTOMATON_PASSPHRASE.
  encrypt: false

# Anything that `automaton config set` takes, as `pace.max_daily: 1` or nested. Each is applied when
# its value here changes, so a restart does not undo what you have since set by hand.
settings: {}

# Variables for the runtime, such as OPENAI_API_KEY. The sandbox sees none of them.
secrets: {}
# A Secret of your own in their place, which keeps them out of Helm's history.
existingSecret: ""

storage:
  size: 2Gi
  # The cluster's default if empty.
  className: ""
  # No second pod can mount the wallet. For storage without CSI, use ReadWriteOnce.
  accessMode: ReadWriteOncePod

resources:
  requests: {cpu: 10m, memory: 256Mi}
  limits: {cpu: "1", memory: 1Gi}

# Memory for a command. Keep it well below the pod's limit, so that a greedy one ends alone.
sandboxMemoryMb: 512

# RuntimeDefault forbids a call that the sandbox needs, and leaves the agent without a shell.
# See docs/deployment.md.
seccompProfile: {}

shop:
  # "::" in a cluster with IPv6 alone.
  host: 0.0.0.0
  port: 8402
  serviceType: ClusterIP

networkPolicy:
  enabled: true
  # Who may reach the shop, as NetworkPolicy peers. Anyone if empty.
  shopFrom: []
  # DNS and public addresses are open. Add rules for a model or a chain's node in a private network.
  moreEgress: []

children:
  # Lets the agent start children as pods. Give such an agent a namespace of its own.
  enabled: false
  # The namespace's ResourceQuota, sized for a family of twelve. null keeps your own.
  quota:
    count/statefulsets.apps: "12"
    pods: "12"
    limits.cpu: "12"
    limits.memory: 12Gi
    requests.storage: 24Gi
  # Where the agent may reach the API server. Narrow it to that server's addresses if you know them.
  apiServer:
    cidrs: [0.0.0.0/0, "::/0"]
    ports: [443, 6443]

runtimeClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
