---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: supervisedinstances.nacos-registrar.dev
spec:
  group: nacos-registrar.dev
  names:
    categories:
    - nacos
    kind: SupervisedInstance
    listKind: SupervisedInstanceList
    plural: supervisedinstances
    shortNames:
    - sinst
    singular: supervisedinstance
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pod.name
      name: Pod
      type: string
    - jsonPath: .spec.nacos.service
      name: Service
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
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          SupervisedInstance hides the entries that one pod registers by itself, while that pod cannot serve. A
          RegistrationPolicy with selfRegistration Supervise makes one for each pod; nobody else should.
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
            description: SupervisedInstanceSpec is the part of a policy's template
              that applies to an app that registers itself.
            properties:
              endpoint:
                description: Endpoint and Nacos name the application's own entry.
                  The pod's other entries in that Nacos namespace are found.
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
                items:
                  maxLength: 317
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
              nacos:
                description: NacosTarget names one cluster of one Nacos service.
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
              pod:
                description: PodReference names a pod.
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
              suspend:
                type: boolean
              warmUp:
                maxLength: 24
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
              weight:
                description: Weight replaces the app's own. An adopted pod keeps the
                  weights that it had, until this is edited.
                maximum: 10000
                minimum: 0
                type: number
            required:
            - endpoint
            - nacos
            - pod
            - weight
            type: object
            x-kubernetes-validations:
            - message: pod, endpoint and nacos are immutable
              rule: self.pod == oldSelf.pod && self.endpoint == oldSelf.endpoint &&
                self.nacos == oldSelf.nacos
          status:
            default:
              phase: Waiting
            description: SupervisedInstanceStatus holds all that the next leader needs
              to finish or undo any step.
            properties:
              adopted:
                description: |-
                  Adopted is true if no gate held the pod back when its first entry was stored. Its entries then keep the
                  weights that they had.
                type: boolean
              conditions:
                description: Conditions are Ready, Listed and Supervised.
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
              entries:
                description: Entries are the addresses that may have a mark. Each
                  is stored before it is marked, and until its mark has expired.
                items:
                  description: SupervisedEntry is an entry that a pod has registered,
                    or is expected to.
                  properties:
                    cluster:
                      type: string
                    editedWeight:
                      description: EditedWeight is a weight that somebody else has
                        set. That stands.
                      type: number
                    group:
                      type: string
                    ip:
                      description: IP is spelled as the app does.
                      type: string
                    offline:
                      description: Offline is true if somebody else has taken the
                        entry offline. That stands.
                      type: boolean
                    ownWeight:
                      description: OwnWeight is the weight of an entry that was there
                        before it was supervised.
                      type: number
                    port:
                      format: int32
                      type: integer
                    registered:
                      description: Registered is true while Nacos has the entry.
                      type: boolean
                    service:
                      type: string
                    unmarked:
                      description: Unmarked is true while the controller has found
                        the entry on a running pod, and has not marked it yet.
                      type: boolean
                  required:
                  - cluster
                  - group
                  - ip
                  - port
                  - service
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              firstWeight:
                description: FirstWeight is what spec.weight was when the first entry
                  was stored.
                type: number
              observedGeneration:
                format: int64
                type: integer
              phase:
                description: Visibility is whether callers see a supervised pod.
                enum:
                - Waiting
                - Hidden
                - Shown
                - Unsupervised
                type: string
              shownAt:
                description: ShownAt is when the pod was first shown.
                format: date-time
                type: string
              warmUp:
                description: WarmUp is where a warm-up is timed from.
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
