---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nacosservers.nacos-registrar.dev
spec:
  group: nacos-registrar.dev
  names:
    categories:
    - nacos
    kind: NacosServer
    listKind: NacosServerList
    plural: nacosservers
    singular: nacosserver
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .status.api
      name: API
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.members[?(@.healthy==false)].url
      name: Unhealthy
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NacosServer says where a Nacos is, how to log in, and who may publish there. It is cluster-scoped,
          so that only administrators choose addresses and credentials.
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
            description: NacosServerSpec describes the connection to one Nacos.
            properties:
              access:
                description: |-
                  Access says who may publish what; one matching rule is enough. Left out, every namespace may
                  publish anything. An empty list allows nothing.
                items:
                  description: |-
                    AccessRule lets some Kubernetes namespaces publish some Nacos services. A list that is left out
                    allows any name, and `*` in a name stands for any text.
                  properties:
                    addresses:
                      description: |-
                        Addresses are the ranges, such as 10.8.0.0/16, that a pod's annotation nacos-registrar.dev/address may
                        name. Unlike the other lists, it allows nothing when it is left out.
                      items:
                        format: cidr
                        maxLength: 49
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                    groups:
                      items:
                        maxLength: 128
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                    nacosNamespaces:
                      items:
                        maxLength: 64
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                    namespaceSelector:
                      description: NamespaceSelector picks Kubernetes namespaces by
                        label. Left out, it picks all.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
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
                    services:
                      items:
                        maxLength: 512
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              api:
                default: Auto
                description: API is the HTTP API to speak. Auto takes V1 wherever
                  it exists.
                enum:
                - Auto
                - V1
                - V3
                type: string
              auth:
                description: Auth names a Secret with username and password, accessToken,
                  or accessKey and secretKey.
                properties:
                  secretRef:
                    description: SecretReference names a Secret in the controller's
                      namespace.
                    properties:
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                required:
                - secretRef
                type: object
              routes:
                description: Routes shares the policies' routes with other clusters,
                  through this server's configuration service.
                properties:
                  meshDomain:
                    default: aether.internal
                    description: 'MeshDomain ends the name by which clients know a
                      backend: SERVICE.NAMESPACE.MESH-DOMAIN.'
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a domain name in lower case, such as aether.internal
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                  namespace:
                    default: public
                    description: Namespace is the ID of the Nacos namespace that holds
                      the routes. All peers must name the same.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be the ID of a Nacos namespace, of letters, digits,
                        _ and -: write public for the default one'
                      rule: self.matches('^[A-Za-z0-9_-]+$')
                  peers:
                    description: |-
                      Peers are the installation IDs of the clusters whose routes are served here. This cluster's own
                      may be among them, so that all clusters can have the same list.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be an installation ID: copy status.routes.origin
                          from the other cluster''s NacosServer'
                        rule: self.matches('^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?$')
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: set
                type: object
              tls:
                description: TLS names a Secret with ca.crt, and with tls.crt and
                  tls.key for mutual TLS.
                properties:
                  secretRef:
                    description: SecretReference names a Secret in the controller's
                      namespace.
                    properties:
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                required:
                - secretRef
                type: object
              url:
                description: |-
                  URL is Nacos's HTTP address. With no scheme it is http (https if tls is set), and with no path /nacos.
                  It can also list the members of one cluster, as server-addr does. An edit that keeps at least one
                  member is the same server. After any other, a live lease keeps the URL that it was registered at.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: must be an address such as http://nacos.nacos:8848, or
                    several with commas between them, with no query and no password
                    (put credentials in auth.secretRef)
                  rule: self.matches(r'^(\s*((?i:https?)://)?([A-Za-z0-9_]([A-Za-z0-9._-]*)|\[[0-9A-Fa-f:.]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[A-Za-z0-9._~/-]*)?\s*([,;]\s*|$))+$')
            required:
            - url
            type: object
          status:
            description: NacosServerStatus says whether the server answers, which
              API it speaks and whether the login works.
            properties:
              api:
                description: API is the API in use, V1 or V3, once known.
                type: string
              conditions:
                description: Conditions are Ready, Reachable and Authenticated.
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
              controller:
                description: Controller describes the controller that wrote this status.
                properties:
                  leaderElection:
                    description: LeaderElection is false when the controller runs
                      without a lock.
                    type: boolean
                  namespace:
                    description: Namespace holds the controller's Secrets and its
                      lock.
                    type: string
                  version:
                    type: string
                type: object
              members:
                description: Members has the health of each address in spec.url.
                items:
                  description: MemberStatus is the health of one member of a Nacos
                    cluster.
                  properties:
                    healthy:
                      description: Healthy is true while the member answers its probes,
                        and so gets requests.
                      type: boolean
                    message:
                      description: Message says why it is not healthy.
                      type: string
                    url:
                      type: string
                  required:
                  - healthy
                  - url
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - url
                x-kubernetes-list-type: map
              observedGeneration:
                format: int64
                type: integer
              routes:
                description: Routes says how the sharing of routes goes.
                properties:
                  origin:
                    description: Origin is this cluster's installation ID, which other
                      clusters list among their peers.
                    type: string
                  peers:
                    items:
                      description: PeerStatus says when a peer's routes were last
                        read, or why they were not.
                      properties:
                        id:
                          type: string
                        lastReadTime:
                          description: LastReadTime is the time of the last good read.
                            While reads succeed, it is stored once a minute.
                          format: date-time
                          type: string
                        message:
                          type: string
                        reason:
                          description: Reason is Read, Absent, NotRead, Malformed,
                            TooLarge or UnknownFormat.
                          type: string
                      required:
                      - id
                      - reason
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - id
                    x-kubernetes-list-type: map
                  publishedIn:
                    description: PublishedIn is the Nacos namespace that holds this
                      cluster's routes. It stays until they have been removed.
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
