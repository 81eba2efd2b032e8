# Run by hack/generate-proto, which puts the pinned plugins on PATH.
version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=nacos-registrar.dev/nacos-registrar
  - local: protoc-gen-go-grpc
    out: .
    opt: module=nacos-registrar.dev/nacos-registrar
