package registry

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/holdfast/holdfast/internal/stack"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/cache"
)

type cacheOptions struct {
	cache.Options[any]
	cache.StoreOptions
}

func prepareCache(o cacheOptions, w *wiring) (pipeline.Strategy[any], error) {
	if err := o.StoreOptions.Validate(); err != nil { // Check first, so that errors name the file's keys.
		return nil, err
	}
	o.Store = stack.Keep(w.changes, &w.store, &o.StoreOptions, cache.NewStore)
	// The namespace keeps the meanings apart, even while calls run on both files. Invalidating frees the old values.
	o.Namespace = w.cacheNamespace()
	if o.Namespace != w.namespace {
		*w.changes = append(*w.changes, o.Store.InvalidateAll)
	}
	w.namespace = o.Namespace
	return cache.New(o.Options), nil
}

// cacheNamespace sums up all in the file that decides what a cache's keys and values mean.
func (w *wiring) cacheNamespace() string {
	text := fmt.Append(nil, w.credentials)
	for i := range w.steps {
		text = append(text, w.steps[i].meaning...)
	}
	sum := sha256.Sum256(text)
	return string(sum[:])
}

// meaningOf returns what a strategy has written for the keys that name a value or make one.
func meaningOf(kind string, members []place) string {
	var keys []string
	switch kind {
	case "cache":
		keys = []string{"key", "namespace", "lifetime"}
	case "fallback":
		keys = []string{"action"}
	case "chaos":
		keys = []string{"result", "generator"}
	}
	var text []byte
	for _, key := range keys {
		if i := slices.IndexFunc(members, func(m place) bool { return m.name == key }); i >= 0 {
			text = appendNode(append(text, key...), members[i].Node)
		}
	}
	return string(text)
}

// appendNode appends the content of n, whatever its style and anchors.
func appendNode(text []byte, n *yaml.Node) []byte {
	n = resolve(n)
	text = fmt.Appendf(text, "%q%d", n.Value, len(n.Content))
	for _, child := range n.Content {
		text = appendNode(text, child)
	}
	return text
}

// Cache stands for the store of each "cache" strategy in one pipeline, in the file that is in force.
// While the file has none, its methods do nothing. Get one from [Registry.Cache].
type Cache struct {
	registry *Registry
	pipeline string
}

// Cache returns the caches of the pipeline called name. From then on, a file without that name is refused.
func (r *Registry) Cache(name string) (*Cache, error) {
	if err := r.claimFromFile(name); err != nil {
		return nil, err
	}
	return &Cache{registry: r, pipeline: name}, nil
}

// Invalidate is [cache.Store.Invalidate].
func (c *Cache) Invalidate(key string) {
	for _, s := range c.stores() {
		s.Invalidate(key)
	}
}

// InvalidateAll is [cache.Store.InvalidateAll].
func (c *Cache) InvalidateAll() {
	for _, s := range c.stores() {
		s.InvalidateAll()
	}
}

// Shutdown is [cache.Store.Shutdown]. The refreshes of a cache that a load has dropped end by themselves,
// within their timeout.
func (c *Cache) Shutdown(ctx context.Context) error {
	var errs []error
	for _, s := range c.stores() {
		errs = append(errs, s.Shutdown(ctx))
	}
	return errors.Join(errs...)
}

func (c *Cache) stores() (list []*cache.Store) {
	if c == nil {
		return nil
	}
	steps := c.registry.File().steps(c.pipeline)
	for i := range steps {
		if store := steps[i].state.store; store != nil {
			list = append(list, store)
		}
	}
	return list
}
