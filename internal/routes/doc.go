// Package routes has the rules for sharing routes between clusters. It does no I/O and reads no clock.
//
// [Plan] turns policies into projections, [Stamp] gives those their versions, and [Encode] and [Decode] are
// the format in which Nacos holds them. A [Table] keeps what a replica has read, for the watch stream.
package routes

import "nacos-registrar.dev/nacos-registrar/pkg/watch/registryv1"

// Projection is one service's routes from one cluster. Once it is shared, it is never changed.
type Projection = registryv1.ServiceConfigProjection
