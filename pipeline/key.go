package pipeline

import "context"

// Key names a property: a value of type V that the caller, the strategies and
// the operation share. Make one with [NewKey]; the zero Key has no value.
//
// Properties end with their execution. To read one afterwards, hand in a pointer.
type Key[V any] struct{ id *keyID }

type keyID struct{ name string }

// NewKey returns a key that differs from every other. The name is only for
// people to read.
func NewKey[V any](name string) Key[V] { return Key[V]{id: &keyID{name: name}} }

// String returns the key's name.
func (k Key[V]) String() string {
	if k.id == nil {
		return ""
	}
	return k.id.name
}

// With returns a context that hands v to the executions started with it.
func (k Key[V]) With(ctx context.Context, v V) context.Context {
	if k.id == nil || ctx == nil { // Execute reports a nil context
		return ctx
	}
	return context.WithValue(ctx, k.id, &v)
}

// Set stores v for the whole execution, hedged attempts included, and wins over
// [Key.With]. Outside an execution it stores nothing and returns false.
func (k Key[V]) Set(ctx context.Context, v V) bool {
	f := From(ctx).frame
	if f == nil || k.id == nil {
		return false
	}
	list := &f.root().properties
	for {
		old := list.Load()
		if list.CompareAndSwap(old, &property{key: k.id, value: &v, next: old.without(k.id)}) {
			return true
		}
	}
}

// Shared returns the V that all attempts of this execution share under k. The first call makes
// a zero one. It ignores values from [Key.With] and from outer executions. Attempts may run at once,
// so V must guard itself, and [Key.Get] must not copy it. Outside an execution each call makes a new one.
func (k Key[V]) Shared(ctx Context) *V {
	if ctx.frame == nil || k.id == nil {
		return new(V)
	}
	list := &ctx.frame.root().properties
	for {
		old := list.Load()
		if p := old.find(k.id); p != nil {
			return p.value.(*V)
		}
		both := new(struct { // One allocation serves the node and its value.
			property
			v V
		})
		both.property = property{key: k.id, value: &both.v, next: old}
		if list.CompareAndSwap(old, &both.property) {
			return &both.v
		}
	}
}

// Get returns the property's value, and whether it has one.
func (k Key[V]) Get(ctx context.Context) (v V, ok bool) {
	if p, ok := From(ctx).Value(k.id).(*V); ok {
		return *p, true
	}
	return v, false
}

// property is a node of an immutable list with one node for each key that is set.
type property struct {
	key   *keyID
	value any // a *V, so that a nil interface value is still found
	next  *property
}

func (p *property) find(key *keyID) *property {
	for p != nil && p.key != key {
		p = p.next
	}
	return p
}

func (p *property) without(key *keyID) *property {
	found := p.find(key)
	if found == nil {
		return p
	}
	rest := found.next
	for ; p != found; p = p.next {
		rest = &property{key: p.key, value: p.value, next: rest}
	}
	return rest
}
