// Package nodes says which nodes are lost. A dead node leaves its pods looking ready for ever, so its
// own state must take them out of Nacos.
package nodes

import (
	"sync"

	corev1 "k8s.io/api/core/v1"

	"nacos-registrar.dev/nacos-registrar/controllers/pods"
)

// Census follows the nodes. One looks lost when its Ready condition is Unknown, or when it is gone
// while pods are still bound to it. The zero value is ready to use.
type Census struct {
	mu    sync.RWMutex
	nodes map[string]node
	lost  int
}

type node struct {
	exists, unknown bool
	pods            int
}

func (n node) looksLost() bool { return n.unknown || (!n.exists && n.pods > 0) }

// Change says whose pods must be looked at again.
type Change struct {
	// Node is set when that node came to look lost, or ceased to.
	Node string
	// Majority is true when the answer of [Census.MostLookLost] changed.
	Majority bool
}

// Lost reports whether the node's pods must be unlisted. While most nodes look lost none is: the fault
// is then likelier in the control plane or the network than in the nodes.
func (c *Census) Lost(name string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.nodes[name].looksLost() && !c.mostLookLost()
}

// MostLookLost reports whether over half of the nodes look lost.
func (c *Census) MostLookLost() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.mostLookLost()
}

func (c *Census) mostLookLost() bool { return 2*c.lost > len(c.nodes) }

// SetNode records a node's state. A nil object is a deleted node.
func (c *Census) SetNode(name string, object *corev1.Node) Change {
	return c.update(name, func(n *node) {
		n.exists, n.unknown = object != nil, false
		if object == nil {
			return
		}
		for _, condition := range object.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				n.unknown = condition.Status == corev1.ConditionUnknown
			}
		}
	})
}

// MovePod records a pod's change. Either side may be nil.
func (c *Census) MovePod(before, after *pods.Pod) []Change {
	from, to := occupied(before), occupied(after)
	var changes []Change
	if from != to && from != "" {
		changes = append(changes, c.update(from, func(n *node) { n.pods-- }))
	}
	if from != to && to != "" {
		changes = append(changes, c.update(to, func(n *node) { n.pods++ }))
	}
	return changes
}

func occupied(pod *pods.Pod) string {
	if pod == nil || pod.Finished {
		return ""
	}
	return pod.Node
}

func (c *Census) update(name string, edit func(*node)) Change {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes == nil {
		c.nodes = map[string]node{}
	}
	n := c.nodes[name]
	wasLost, wasMost := n.looksLost(), c.mostLookLost()
	edit(&n)
	if c.nodes[name] = n; n == (node{}) {
		delete(c.nodes, name)
	}
	var change Change
	if n.looksLost() != wasLost {
		change.Node = name
		if wasLost {
			c.lost--
		} else {
			c.lost++
		}
	}
	change.Majority = c.mostLookLost() != wasMost
	return change
}
