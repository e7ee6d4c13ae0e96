// Package served confines a cache to the namespaces that a shard serves, which become known only while it runs. One watch for
// each kind still covers the cluster, since a watch for each namespace would make thousands.
package served

import (
	"slices"
	"sync"
)

// Namespaces are those that a cache has whole. Nil stands for all. A namespace stays until the process ends, because
// dropping its objects would look like their deletion.
type Namespaces struct {
	// Loaded is called once the cache has a namespace. Set it before the first Add.
	Loaded func(namespace string)

	mu sync.Mutex
	// added only grows, and places is its index.
	added   []string
	places  map[string]int
	filters []*filter
	// grown is closed by the next Add of a new namespace.
	grown chan struct{}
}

// None returns an empty set.
func None() *Namespaces { return &Namespaces{places: map[string]int{}, grown: make(chan struct{})} }

// Add has the cache load a namespace, in the background.
func (n *Namespaces) Add(namespace string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, known := n.places[namespace]; !known {
		n.places[namespace], n.added = len(n.added), append(n.added, namespace)
		close(n.grown)
		n.grown = make(chan struct{})
	}
}

// Has says that whatever is read of the namespace from now on is whole.
func (n *Namespaces) Has(namespace string) bool {
	if n == nil {
		return true
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	place, known := n.places[namespace]
	// The readers of a kind that has yet to be listed wait for it themselves.
	return known && !slices.ContainsFunc(n.filters, func(f *filter) bool { return f.loaded <= place && f.informer.HasSynced() })
}

func (n *Namespaces) wasAdded(namespace string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, known := n.places[namespace]
	return known
}

// next returns the namespace that a filter is to load. With none, it returns what to wait for.
func (n *Namespaces) next(f *filter) (namespace string, grown <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if f.loaded < len(n.added) {
		return n.added[f.loaded], nil
	}
	return "", n.grown
}

func (n *Namespaces) noteLoaded(f *filter, namespace string) {
	n.mu.Lock()
	f.loaded = max(f.loaded, n.places[namespace]+1)
	n.mu.Unlock()
	if n.Has(namespace) {
		n.Loaded(namespace)
	}
}
