---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: registrationpolicies.nacos-registrar.dev
spec:
  group: nacos-registrar.dev
  names:
    categories:
    - nacos
    kind: RegistrationPolicy
    listKind: RegistrationPolicyList
    plural: registrationpolicies
    shortNames:
    - rpol
    singular: registrationpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.nacos.service
      name: Service
      type: string
    - jsonPath: .status.matched
      name: Matched
      type: integer
    - jsonPath: .status.registered
      name: Registered
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.terminated
      name: Terminated
      type: integer
    - jsonPath: .status.withoutGate
      name: Ungated
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Protected")].status
      name: Protected
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.recovery
      name: Recovery
      priority: 1
      type: string
    - jsonPath: .status.selfRegistered
      name: Self-Registered
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Protected")].reason
      name: Protected-Reason
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: RegistrationPolicy makes one InstanceRegistration for each pod
          that it selects in its namespace.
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
            description: RegistrationPolicySpec selects pods and says how each is
              registered.
            properties:
              drain:
                default: 45s
                description: |-
                  Drain is the preStop sleep that the webhook gives new pods, so that they serve until consumers'
                  caches have dropped them. It is rounded up to whole seconds, and 0s turns it off.
                maxLength: 24
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
                x-kubernetes-validations:
                - message: must be at most 1h
                  rule: duration(self) <= duration('1h')
              metadataFrom:
                description: |-
                  MetadataFrom copies labels and annotations into metadata, over the template's own.
                  A source that a pod lacks is left out.
                items:
                  description: MetadataSource fills one metadata key from the pod
                    or its node.
                  properties:
                    annotation:
                      maxLength: 317
                      minLength: 1
                      type: string
                    key:
                      maxLength: 128
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: 'cannot be copied from a pod: set spec.template.registerSource'
                        rule: self != 'preserved.register.source'
                      - message: 'is reserved by Nacos, its consumers or the controller:
                          choose another key'
                        rule: (!self.startsWith('preserved.') || self == 'preserved.register.source')
                          && !self.startsWith('nacos-registrar.dev/') && !(self in
                          ['nekiro.instanceId', 'enableClientBeat', 'customInstanceId',
                          'publishInstanceWeight', 'publishInstanceEnable', 'nacos.weight',
                          'nacos.healthy', 'nacos.cluster', 'nacos.instanceId'])
                    label:
                      maxLength: 317
                      minLength: 1
                      type: string
                    nodeLabel:
                      maxLength: 317
                      minLength: 1
                      type: string
                  required:
                  - key
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of label, annotation and nodeLabel
                    rule: '[has(self.label), has(self.annotation), has(self.nodeLabel)].filter(set,
                      set).size() == 1'
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - key
                x-kubernetes-list-type: map
              recovery:
                description: |-
                  Recovery says who starts a new lifecycle after a lease ends: a person (Manual), or the
                  controller as soon as Nacos answers (Automatic). It has no default, because it is a real choice.
                enum:
                - Manual
                - Automatic
                type: string
              routes:
                description: Routes say where the watch stream's clients send requests
                  for the policy's service.
                items:
                  description: Route sends the requests that match to weighted backends.
                  properties:
                    backends:
                      items:
                        description: RouteBackend is a service that takes a share
                          of a route's requests.
                        properties:
                          service:
                            description: Service is a Nacos service that is listed
                              from the policy's own Kubernetes namespace.
                            maxLength: 512
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Nacos service, with no
                                group, spaces or Chinese characters
                              rule: self.matches(r'^[^\pZ\pC\p{Han}]+$') && !self.contains('@@')
                          weight:
                            default: 1
                            description: Weight is the backend's share, against the
                              sum of the route's weights.
                            format: int32
                            maximum: 1000000
                            minimum: 0
                            type: integer
                        required:
                        - service
                        type: object
                      maxItems: 8
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - service
                      x-kubernetes-list-type: map
                    matches:
                      default:
                      - prefix: /
                      description: Matches pick requests; one match is enough. Left
                        out, the route takes every request.
                      items:
                        description: RouteMatch picks the requests that have its path
                          and all of its headers.
                        properties:
                          exact:
                            description: RoutePath is the path of a URL, or its first
                              segments.
                            maxLength: 256
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be a path such as /v2, with no ?, # or
                                //: write a space or a character beyond ASCII as %XX'
                              rule: self.matches('^/[!-~]*$') && !self.matches('[?#]|//')
                          headers:
                            items:
                              description: HeaderMatch picks the requests in which
                                a header has exactly this value.
                              properties:
                                name:
                                  maxLength: 64
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be the name of a header, of letters,
                                      digits and _ . -
                                    rule: self.matches('^[A-Za-z0-9_.-]+$')
                                value:
                                  maxLength: 256
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be printable ASCII, and not empty
                                    rule: self.matches('^[ -~]+$')
                              required:
                              - name
                              - value
                              type: object
                            maxItems: 8
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          prefix:
                            description: RoutePath is the path of a URL, or its first
                              segments.
                            maxLength: 256
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be a path such as /v2, with no ?, # or
                                //: write a space or a character beyond ASCII as %XX'
                              rule: self.matches('^/[!-~]*$') && !self.matches('[?#]|//')
                          regex:
                            description: Regex is in RE2's syntax, and must match
                              the whole path. Status reports one that RE2 refuses.
                            maxLength: 256
                            minLength: 1
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: 'set exactly one of prefix, exact and regex: the
                            prefix / matches every path'
                          rule: '[has(self.prefix), has(self.exact), has(self.regex)].filter(set,
                            set).size() == 1'
                      maxItems: 8
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    timeout:
                      description: Timeout bounds each request. Left out, the client's
                        own applies.
                      maxLength: 24
                      pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                      type: string
                      x-kubernetes-validations:
                      - message: must be at most 1h
                        rule: duration(self) <= duration('1h')
                  required:
                  - backends
                  type: object
                  x-kubernetes-validations:
                  - message: give at least one backend a weight above 0
                    rule: self.backends.exists(b, b.weight > 0)
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              selector:
                description: Selector picks pods by label. It has at most 32 labels
                  and 32 expressions, each with at most 256 values.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: 'must have at most 32 matchLabels and 32 matchExpressions,
                    each with at most 256 values: give the pods one label to select
                    them by'
                  optionalOldSelf: true
                  rule: (oldSelf.hasValue() && oldSelf.value() == self) || ((!has(self.matchLabels)
                    || size(self.matchLabels) <= 32) && (!has(self.matchExpressions)
                    || (size(self.matchExpressions) <= 32 && self.matchExpressions.all(e,
                    !has(e.values) || size(e.values) <= 256))))
                - message: 'must not be empty, which would select every pod: set matchLabels
                    or matchExpressions'
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                    && size(self.matchExpressions) > 0)
              selfRegistration:
                default: None
                description: SelfRegistration says what to do about an app that registers
                  itself.
                enum:
                - None
                - Replace
                - Restore
                - Supervise
                type: string
              template:
                description: |-
                  Template is each registration's spec. Edits to endpoint, releaseTarget, nacos and mode reach
                  new pods only; the rest reach existing registrations in place.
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
                        - message: must be a number from 1 to 65535, or a container
                            port's name such as http
                          rule: 'type(self) == int ? (self >= 1 && self <= 65535)
                            : (self.matches(''^[0-9]+$'') ? (int(self) >= 1 && int(self)
                            <= 65535) : self.matches(''^[a-z0-9]+(-[a-z0-9]+)*$''))'
                      service:
                        description: Service is the Kubernetes Service for NodePort
                          and LoadBalancer. It must select the pod.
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
                      message: 'names a Kubernetes Service: set address to NodePort
                        or LoadBalancer, or put the Nacos service in nacos.service'
                      rule: '!has(self.service) || self.address in [''NodePort'',
                        ''LoadBalancer'']'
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
                    x-kubernetes-validations:
                    - fieldPath: .heartbeatInterval
                      message: must be at least 1s
                      rule: duration(self.heartbeatInterval) >= duration('1s')
                    - fieldPath: .heartbeatInterval
                      message: must be below heartbeatTimeout (default 30s)
                      rule: duration(self.heartbeatInterval) + duration('1ms') <=
                        duration(self.heartbeatTimeout)
                    - fieldPath: .heartbeatTimeout
                      message: must not exceed deleteTimeout (default 60s)
                      rule: duration(self.heartbeatTimeout) <= duration(self.deleteTimeout)
                    - fieldPath: .deleteTimeout
                      message: must be at most 180s, after which Nacos drops any silent
                        instance
                      rule: duration(self.deleteTimeout) <= duration('180s')
                  metadata:
                    additionalProperties:
                      type: string
                    description: 'Metadata is published with the instance: at most
                      700 characters, keys and values together.'
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys and values must not exceed 700 characters together
                      rule: self.map(k, size(k) + size(self[k])).sum() <= 700
                    - message: remove preserved.register.source, and give its value
                        in the field registerSource
                      rule: '!(''preserved.register.source'' in self)'
                    - message: 'remove the empty or reserved key: preserved.* (use
                        lease), nacos-registrar.dev/*, nekiro.instanceId, enableClientBeat,
                        customInstanceId, publishInstanceWeight, publishInstanceEnable,
                        nacos.weight, nacos.healthy, nacos.cluster, nacos.instanceId'
                      rule: self.all(k, k != '' && (!k.startsWith('preserved.') ||
                        k == 'preserved.register.source') && !k.startsWith('nacos-registrar.dev/')
                        && !(k in ['nekiro.instanceId', 'enableClientBeat', 'customInstanceId',
                        'publishInstanceWeight', 'publishInstanceEnable', 'nacos.weight',
                        'nacos.healthy', 'nacos.cluster', 'nacos.instanceId']))
                  mode:
                    default: Ephemeral
                    description: 'Mode is Ephemeral (AP: expires without heartbeats)
                      or Persistent (CP: stays until removed).'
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
                        - message: 'must be letters, digits and -: write DEFAULT for
                            the default cluster, or leave the field out'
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
                        description: Namespace is the ID of a Nacos namespace, not
                          its display name.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: 'must not be empty: write public for the default
                            namespace, or leave the field out'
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
                        - message: must not be empty, and Nacos refuses spaces and
                            Chinese characters in it
                          rule: self.matches(r'^[^\pZ\pC\p{Han}]+$')
                    required:
                    - service
                    type: object
                  onLeaseLoss:
                    default: MarkUnready
                    description: OnLeaseLoss says what a failure of Nacos does to
                      an open gate.
                    enum:
                    - MarkUnready
                    - KeepServing
                    type: string
                  registerSource:
                    description: |-
                      RegisterSource is published as preserved.register.source. Dubbo callers find a Spring provider only
                      if it is SPRING_CLOUD, which is the default under selfRegistration Replace and Restore.
                    maxLength: 64
                    pattern: ^[A-Za-z0-9_.-]+$
                    type: string
                  releaseTarget:
                    description: ReleaseTarget is filled in from the service and the
                      pod wherever it is left out.
                    properties:
                      audience:
                        description: Audience is the origin of that URL.
                        maxLength: 2048
                        type: string
                      digest:
                        description: 'Digest is 64 lower-case hexadecimal digits,
                          with no sha256: in front.'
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
                  suspend:
                    default: false
                    description: Suspend takes the endpoint out of Nacos, and closes
                      the gate, while it is true.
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
                type: object
                x-kubernetes-validations:
                - fieldPath: .warmUp
                  message: 'needs an address of the pod''s own, since pods that share
                    one have one weight: remove it, or use endpoint.address HostPort'
                  rule: '!has(self.warmUp) || !has(self.endpoint.service) || duration(self.warmUp)
                    == duration(''0s'')'
            required:
            - recovery
            - selector
            - template
            type: object
            x-kubernetes-validations:
            - fieldPath: .template.mode
              message: 'must be Ephemeral under selfRegistration Supervise: remove
                it'
              rule: '!has(self.selfRegistration) || self.selfRegistration != ''Supervise''
                || !has(self.template.mode) || self.template.mode == ''Ephemeral'''
            - fieldPath: .template.endpoint.address
              message: 'must be PodIP under selfRegistration Supervise, which finds
                entries by the pod''s IP: remove it, or use Replace'
              rule: '!has(self.selfRegistration) || self.selfRegistration != ''Supervise''
                || self.template.endpoint.address == ''PodIP'''
          status:
            description: RegistrationPolicyStatus counts the selected pods that are
              neither finished nor being deleted.
            properties:
              conditions:
                description: Conditions are Ready, Protected, Gated and, under Replace,
                  TargetVerified.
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
              matched:
                description: Matched is the sum of Registered, Waiting, Terminated
                  and SelfRegistered.
                format: int32
                type: integer
              observedGeneration:
                format: int64
                type: integer
              registered:
                description: Registered also counts the supervised pods that are shown.
                format: int32
                type: integer
              selfRegistered:
                description: SelfRegistered counts the pods that still register themselves,
                  under Replace or Restore.
                format: int32
                type: integer
              supervisedEntries:
                description: |-
                  SupervisedEntries are what the pods register, under Supervise. A new pod's are hidden before
                  it has registered them.
                items:
                  description: EntryName names one of the entries that an app registers,
                    within a Nacos namespace.
                  properties:
                    cluster:
                      type: string
                    group:
                      type: string
                    port:
                      format: int32
                      type: integer
                    service:
                      type: string
                  required:
                  - cluster
                  - group
                  - port
                  - service
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              terminated:
                format: int32
                type: integer
              waiting:
                format: int32
                type: integer
              withoutGate:
                description: |-
                  WithoutGate counts the other pods that lack the readiness gate. They are registered all the same,
                  but a rollout does not wait for them.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 characters, because it becomes
            a label
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
