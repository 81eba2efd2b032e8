---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: instanceregistrations.nacos-registrar.dev
spec:
  group: nacos-registrar.dev
  names:
    categories:
    - nacos
    kind: InstanceRegistration
    listKind: InstanceRegistrationList
    plural: instanceregistrations
    shortNames:
    - ireg
    singular: instanceregistration
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pod.name
      name: Pod
      type: string
    - jsonPath: .spec.nacos.service
      name: Service
      type: string
    - jsonPath: .status.instance.address
      name: Address
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Listed")].status
      name: Listed
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.nacos.server
      name: Server
      priority: 1
      type: string
    - jsonPath: .spec.nacos.namespace
      name: Nacos-Namespace
      priority: 1
      type: string
    - jsonPath: .spec.nacos.group
      name: Group
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Listed")].reason
      name: Listed-Reason
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: InstanceRegistration lists one pod endpoint in Nacos, under one
          lease, while the pod can serve.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              InstanceRegistrationSpec names the exact pod endpoint and release. Its pod, endpoint, releaseTarget,
              nacos and mode are immutable.
            properties:
              endpoint:
                description: Endpoint picks the pod's port and address.
                properties:
                  address:
                    default: PodIP
                    description: |-
                      Address says what is listed: PodIP; the node's IP with the port's HostPort; the NodePort or LoadBalancer
                      of a Service; or the pod's Annotation nacos-registrar.dev/address.
                    enum:
                    - PodIP
                    - HostPort
                    - NodePort
                    - LoadBalancer
                    - Annotation
                    type: string
                  bracketIPv6:
                    description: |-
                      BracketIPv6 lists an IPv6 address as [fd00::1], which Spring Cloud callers need and NeKiro refuses.
                      The default is false, and true under selfRegistration Replace and Restore.
                    type: boolean
                  ipFamily:
                    default: IPv4
                    description: IPFamily picks one of a dual-stack pod's addresses.
                    enum:
                    - IPv4
                    - IPv6
                    type: string
                  port:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Port is a container port's name, or a number.
                    maxLength: 15
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number from 1 to 65535, or a container port's
                        name such as http
                      rule: 'type(self) == int ? (self >= 1 && self <= 65535) : (self.matches(''^[0-9]+$'')
                        ? (int(self) >= 1 && int(self) <= 65535) : self.matches(''^[a-z0-9]+(-[a-z0-9]+)*$''))'
                  service:
                    description: Service is the Kubernetes Service for NodePort and
                      LoadBalancer. It must select the pod.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - port
                type: object
                x-kubernetes-validations:
                - fieldPath: .service
                  message: name the Kubernetes Service whose address is listed
                  reason: FieldValueRequired
                  rule: has(self.service) || !(self.address in ['NodePort', 'LoadBalancer'])
                - fieldPath: .service
                  message: 'names a Kubernetes Service: set address to NodePort or
                    LoadBalancer, or put the Nacos service in nacos.service'
                  rule: '!has(self.service) || self.address in [''NodePort'', ''LoadBalancer'']'
              ignoreReadinessGates:
                description: |-
                  IgnoreReadinessGates names other readiness gates that do not decide whether the pod serves. The pod is
                  listed only while all the rest are True.
                items:
                  maxLength: 317
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
              lease:
                default:
                  deleteTimeout: 60s
                  heartbeatInterval: 5s
                  heartbeatTimeout: 30s
                description: Lease holds the heartbeat timings.
                properties:
                  deleteTimeout:
                    default: 60s
                    description: DeleteTimeout is the silence after which Nacos removes
                      the instance.
                    maxLength: 24
                    pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m))+$
                    type: string
                  heartbeatInterval:
                    default: 5s
                    description: HeartbeatInterval is the time between heartbeats.
                    maxLength: 24
                    pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m))+$
                    type: string
                  heartbeatTimeout:
                    default: 30s
                    description: HeartbeatTimeout is the silence after which Nacos
                      marks the instance unhealthy.
                    maxLength: 24
                    pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m))+$
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .heartbeatInterval
                  message: must be at least 1s
                  rule: duration(self.heartbeatInterval) >= duration('1s')
                - fieldPath: .heartbeatInterval
                  message: must be below heartbeatTimeout (default 30s)
                  rule: duration(self.heartbeatInterval) + duration('1ms') <= duration(self.heartbeatTimeout)
                - fieldPath: .heartbeatTimeout
                  message: must not exceed deleteTimeout (default 60s)
                  rule: duration(self.heartbeatTimeout) <= duration(self.deleteTimeout)
                - fieldPath: .deleteTimeout
                  message: must be at most 180s, after which Nacos drops any silent
                    instance
                  rule: duration(self.deleteTimeout) <= duration('180s')
              lifecycle:
                default: 0
                description: |-
                  Lifecycle starts a new lifecycle when it is raised, which is how a Terminated registration
                  registers again. A decrease is only recorded. Keep it out of manifests that are applied again.
                format: int64
                minimum: 0
                type: integer
              metadata:
                additionalProperties:
                  type: string
                description: 'Metadata is published with the instance: at most 700
                  characters, keys and values together.'
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: keys and values must not exceed 700 characters together
                  rule: self.map(k, size(k) + size(self[k])).sum() <= 700
                - message: remove preserved.register.source, and give its value in
                    the field registerSource
                  rule: '!(''preserved.register.source'' in self)'
                - message: 'remove the empty or reserved key: preserved.* (use lease),
                    nacos-registrar.dev/*, nekiro.instanceId, enableClientBeat, customInstanceId,
                    publishInstanceWeight, publishInstanceEnable, nacos.weight, nacos.healthy,
                    nacos.cluster, nacos.instanceId'
                  rule: self.all(k, k != '' && (!k.startsWith('preserved.') || k ==
                    'preserved.register.source') && !k.startsWith('nacos-registrar.dev/')
                    && !(k in ['nekiro.instanceId', 'enableClientBeat', 'customInstanceId',
                    'publishInstanceWeight', 'publishInstanceEnable', 'nacos.weight',
                    'nacos.healthy', 'nacos.cluster', 'nacos.instanceId']))
              mode:
                default: Ephemeral
                description: 'Mode is Ephemeral (AP: expires without heartbeats) or
                  Persistent (CP: stays until removed).'
                enum:
                - Ephemeral
                - Persistent
                type: string
              nacos:
                description: Nacos says where the endpoint is listed.
                properties:
                  cluster:
                    default: DEFAULT
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be letters, digits and -: write DEFAULT for the
                        default cluster, or leave the field out'
                      rule: self.matches('^[A-Za-z0-9-]+$')
                  group:
                    default: DEFAULT_GROUP
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be letters, digits and _ : . -: write DEFAULT_GROUP
                        for the default group, or leave the field out'
                      rule: self.matches('^[A-Za-z0-9_:.-]+$')
                  namespace:
                    default: public
                    description: Namespace is the ID of a Nacos namespace, not its
                      display name.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: 'must not be empty: write public for the default namespace,
                        or leave the field out'
                      rule: self != ''
                    - message: 'must be the ID of the namespace, of letters, digits,
                        _ and -: copy the ID from the Nacos console, not the name'
                      rule: self.matches('^[A-Za-z0-9_-]*$')
                  server:
                    default: default
                    description: Server names a NacosServer.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be the name of a NacosServer, such as default,
                        and not an address: see kubectl get nacosservers'
                      rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  service:
                    description: Service is the name that consumers look up.
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: 'must not hold @@ or begin with @: set nacos.group
                        instead'
                      rule: '!self.contains(''@@'') && !self.startsWith(''@'')'
                    - message: must not be empty, and Nacos refuses spaces and Chinese
                        characters in it
                      rule: self.matches(r'^[^\pZ\pC\p{Han}]+$')
                required:
                - service
                type: object
              onLeaseLoss:
                default: MarkUnready
                description: OnLeaseLoss says what a failure of Nacos does to an open
                  gate.
                enum:
                - MarkUnready
                - KeepServing
                type: string
              pod:
                description: Pod is the pod to list, in the registration's namespace.
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  uid:
                    description: |-
                      UID pins one incarnation of the pod. Without it, a new pod of the same name and revision is
                      registered too.
                    maxLength: 64
                    type: string
                required:
                - name
                type: object
              registerSource:
                description: |-
                  RegisterSource is published as preserved.register.source. Dubbo callers find a Spring provider only
                  if it is SPRING_CLOUD, which is the default under selfRegistration Replace and Restore.
                maxLength: 64
                pattern: ^[A-Za-z0-9_.-]+$
                type: string
              releaseTarget:
                description: ReleaseTarget is the release that the pod runs. Its name
                  and releaseID are required.
                properties:
                  audience:
                    description: Audience is the origin of that URL.
                    maxLength: 2048
                    type: string
                  digest:
                    description: 'Digest is 64 lower-case hexadecimal digits, with
                      no sha256: in front.'
                    maxLength: 64
                    pattern: ^[0-9a-f]{64}$
                    type: string
                  endpoint:
                    description: Endpoint is the release's canonical URL.
                    maxLength: 2048
                    type: string
                  name:
                    description: Name is the application or agent. A policy defaults
                      it to the Nacos service.
                    maxLength: 512
                    minLength: 1
                    type: string
                  releaseID:
                    description: |-
                      ReleaseID must equal the pod's nacos-registrar.dev/release-id annotation, if it has one. A policy
                      defaults it to that annotation, else to the pod's revision hash, else to its UID.
                    maxLength: 256
                    minLength: 1
                    type: string
                  version:
                    maxLength: 128
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .name
                  message: name the application
                  reason: FieldValueRequired
                  rule: has(self.name)
                - fieldPath: .releaseID
                  message: name the release that the pod runs
                  reason: FieldValueRequired
                  rule: has(self.releaseID)
              suspend:
                default: false
                description: Suspend takes the endpoint out of Nacos, and closes the
                  gate, while it is true.
                type: boolean
              warmUp:
                description: |-
                  WarmUp raises the weight from a tenth to the whole over this time, in at most ten steps. It starts
                  when a run of the pod's containers is first listed. Left out, or 0s, there is no warm-up.
                maxLength: 24
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
                x-kubernetes-validations:
                - message: must be at most 1h
                  rule: duration(self) <= duration('1h')
              weight:
                default: 1
                description: Weight is the instance's share of traffic, for consumers
                  that honour it.
                maximum: 10000
                minimum: 0
                type: number
            required:
            - endpoint
            - nacos
            - pod
            - releaseTarget
            type: object
            x-kubernetes-validations:
            - fieldPath: .pod
              message: 'is immutable: create another registration'
              rule: self.pod == oldSelf.pod
            - fieldPath: .endpoint
              message: 'is immutable: create another registration'
              rule: self.endpoint == oldSelf.endpoint
            - fieldPath: .releaseTarget
              message: 'is immutable: create another registration'
              rule: self.releaseTarget == oldSelf.releaseTarget
            - fieldPath: .nacos
              message: 'is immutable: create another registration'
              rule: self.nacos == oldSelf.nacos
            - fieldPath: .mode
              message: 'is immutable: create another registration'
              rule: self.mode == oldSelf.mode
            - fieldPath: .warmUp
              message: 'needs an address of the pod''s own, since pods that share
                one have one weight: remove it, or use endpoint.address HostPort'
              rule: '!has(self.warmUp) || !has(self.endpoint.service) || duration(self.warmUp)
                == duration(''0s'')'
          status:
            default:
              phase: Waiting
            description: InstanceRegistrationStatus reports the lease, and holds all
              that the next leader needs to take it over.
            properties:
              conditions:
                description: Conditions are Ready, Listed and, while an edit is outstanding,
                  UpToDate.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              instance:
                description: |-
                  Instance is what Nacos holds or is about to be sent. It is stored before the first request, so
                  that the entry can be removed after the pod is gone.
                properties:
                  address:
                    description: Address is IP:port, with an IPv6 address in brackets.
                    type: string
                  lease:
                    description: LeaseTimings are durations such as 5s, 5000ms or
                      1m30s.
                    properties:
                      deleteTimeout:
                        default: 60s
                        description: DeleteTimeout is the silence after which Nacos
                          removes the instance.
                        maxLength: 24
                        pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m))+$
                        type: string
                      heartbeatInterval:
                        default: 5s
                        description: HeartbeatInterval is the time between heartbeats.
                        maxLength: 24
                        pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m))+$
                        type: string
                      heartbeatTimeout:
                        default: 30s
                        description: HeartbeatTimeout is the silence after which Nacos
                          marks the instance unhealthy.
                        maxLength: 24
                        pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m))+$
                        type: string
                    type: object
                  metadata:
                    additionalProperties:
                      type: string
                    type: object
                  node:
                    description: Node is the node of the pod.
                    type: string
                  registerSource:
                    type: string
                  serverURL:
                    description: ServerURL is the Nacos that holds the entry. It follows
                      edits to that cluster's members, and no others.
                    type: string
                  weight:
                    description: Weight is the whole weight, even during a warm-up.
                    type: number
                required:
                - address
                - serverURL
                - weight
                type: object
              kept:
                description: |-
                  Kept is true while KeepServing leaves the gate open without a lease. The entry is left in Nacos too,
                  unless instance is absent.
                type: boolean
              observedGeneration:
                format: int64
                type: integer
              observedLifecycle:
                description: ObservedLifecycle is the spec.lifecycle that the phase
                  belongs to.
                format: int64
                type: integer
              phase:
                description: Phase is where a registration stands in its lifecycle.
                enum:
                - Waiting
                - Registered
                - Terminated
                type: string
              pod:
                description: Pod is the incarnation that the phase speaks of.
                properties:
                  leased:
                    description: |-
                      Leased is true once this pod has had a lease, and callers could see it. Until then the registration
                      neither opens the gate nor closes it.
                    type: boolean
                  revision:
                    description: Revision is the pod's revision hash. A later pod
                      of the same name must have the same.
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                type: object
              recoveries:
                description: Recoveries counts the lifecycles that a policy's automatic
                  recovery has started.
                format: int64
                type: integer
              warmUp:
                description: WarmUp is where the warm-up is timed from. It is absent
                  without spec.warmUp.
                properties:
                  restarts:
                    description: Restarts names the run of the containers, by the
                      sum of their restart counts.
                    format: int32
                    type: integer
                  since:
                    description: Since is when that run was first listed. It is absent
                      until then.
                    format: date-time
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
