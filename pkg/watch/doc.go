// Package watch follows nacos-registrar's watch stream into a local cache.
//
// A [Client] reconnects with backoff, resumes from the version that it holds, and asks only for what
// it lacks when its [Filter] grows. Its cache moves from one whole version to the next, and keeps
// its contents while no server can be reached. The folder example holds a complete program.
//
// The package imports nothing of Kubernetes or Nacos.
package watch
