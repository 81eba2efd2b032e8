package nodes

import "nacos-registrar.dev/nacos-registrar/controllers/pods"

// MovePod reports a pod that has come to a lost node. Either side may be nil.
//
// Deprecated: The census no longer needs to know of pods. Ask [Census.State] about a pod's node.
func (c *Census) MovePod(before, after *pods.Pod) []Change {
	if after == nil || (before != nil && before.Node == after.Node) || !c.Lost(after.Node) {
		return nil
	}
	return []Change{{Node: after.Node}}
}
