package predicate

import (
	"slices"
	"sync"

	"github.com/holdfast/holdfast/internal/same"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// maxVerdicts bounds the outcomes that an execution remembers. A hedge runs fewer attempts at once.
const maxVerdicts = 16

// Once returns a predicate for several layers to share. It asks p once for each outcome, and gives
// the other layers the same answer, so p may consume what it reads, such as a response's body. The
// standard stack and a registry do this for the predicate that they are given. Nil stays nil.
func Once[T any](p Predicate[T]) Predicate[T] {
	if p == nil {
		return nil
	}
	key := pipeline.NewKey[verdicts[T]]("verdicts")
	return func(a Arguments[T]) bool {
		known := key.Shared(a.Context)
		handled, ok := known.find(&a)
		if !ok {
			handled = p(a)
			known.add(&a, handled)
		}
		return handled
	}
}

// verdicts are the latest answers of one predicate in one execution.
type verdicts[T any] struct {
	mu   sync.Mutex
	list []verdict[T]
	room [1]verdict[T] // spares list an allocation if the first attempt decides
}

type verdict[T any] struct {
	outcome outcome.Outcome[T]
	attempt int
	handled bool
	// layers have had this answer. A layer sees an outcome once, so if it asks again, that is
	// about a new outcome which looks the same.
	layers [4]string
	asked  int
}

func (v *verdicts[T]) find(a *Arguments[T]) (handled, ok bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	layer := a.Context.Layer()
	for i := len(v.list) - 1; i >= 0; i-- {
		known := &v.list[i]
		if known.attempt != a.Attempt || !same.Value(known.outcome.Err, a.Outcome.Err) || !same.Value(known.outcome.Value, a.Outcome.Value) {
			continue
		}
		if !slices.Contains(known.layers[:min(known.asked, len(known.layers))], layer) {
			known.layers[known.asked%len(known.layers)] = layer
			known.asked++
			return known.handled, true
		}
	}
	return false, false
}

func (v *verdicts[T]) add(a *Arguments[T], handled bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch len(v.list) {
	case 0:
		v.list = v.room[:0]
	case maxVerdicts:
		v.list = slices.Delete(v.list, 0, 1)
	}
	v.list = append(v.list, verdict[T]{outcome: a.Outcome, attempt: a.Attempt, handled: handled, layers: [4]string{a.Context.Layer()}, asked: 1})
}
