package stress

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// roomForRepeats stops a stack from multiplying its calls any further.
const roomForRepeats = 12

// node is one layer of a stack, and what the checks may expect of it.
type node struct {
	w *world
	place
	name, kind string
	traits     []string // that the run has met once the layer passes a call

	maxCalls  int           // in one visit; 0 if it is a stack, whose layers have their own
	hedges    bool          // it may make those calls at once
	ownErrors bool          // it is a stack in which a layer can fail after the last call has
	repeat    string        // the event before each call but the first
	refusal   string        // the event of a rejection
	hooked    []string      // the events that have a hook
	timeout   time.Duration // if it is a fixed one
	allows    func(inFlight int64) bool

	calls, repeats, inFlight atomic.Int64
}

// place is where in a stack a layer is.
type place struct {
	depth int
	heard bool // a listener gets its events
}

func stack[T any](w *world, at place, most int) (layers []pipeline.Strategy[T]) {
	for range w.between(1, most) {
		n := &node{w: w, place: at, kind: w.nextKind(at), maxCalls: 1}
		n.name, n.traits = fmt.Sprint(n.kind, len(w.nodes)), []string{"ran " + n.kind}
		w.nodes = append(w.nodes, n)
		s := strategyOf[T](n)
		w.maxCalls *= max(n.maxCalls, 1)
		w.hedged = w.hedged || n.hedges
		if measure := pipeline.Inspect(s).Measure; measure != nil {
			w.watch(measure)
		}
		if w.probed {
			layers = append(layers, outside[T](n), s, inside[T](n))
		} else {
			layers = append(layers, s)
		}
	}
	return layers
}

func (w *world) nextKind(at place) string {
	var names []string
	for _, k := range kinds[any]() {
		if (!k.repeats || w.maxCalls <= roomForRepeats) && (!k.nests || at.depth < 2) {
			names = append(names, slices.Repeat([]string{k.name}, k.weight)...)
		}
	}
	return pick(w.dice, names...)
}

func strategyOf[T any](n *node) pipeline.Strategy[T] {
	all := kinds[T]()
	return all[slices.IndexFunc(all, func(k kind[T]) bool { return k.name == n.kind })].build(n)
}

func newAdapted[T any](n *node) pipeline.Strategy[T] {
	if n.w.percent(50) {
		return pipeline.Adapt[T](newNested[any](n))
	}
	n.kind = n.w.nextKind(place{depth: 2})
	return pipeline.Adapt[T](strategyOf[any](n))
}

// describe adds n and its settings to what a failure prints.
func (n *node) describe(settings any) {
	n.w.describe("%s%s: %+v", strings.Repeat("    ", n.depth), n.name, settings)
}

// newNested is spliced into the outer pipeline unless it has listeners of its own.
func newNested[T any](n *node) pipeline.Strategy[T] {
	w := n.w
	opts := pipeline.Options{Name: n.name}
	if w.percent(30) {
		opts.Listeners = []telemetry.Listener{listener{w}}
	}
	n.describe(fmt.Sprint("listeners ", len(opts.Listeners)))
	first := len(w.nodes)
	p := pipeline.Must(pipeline.New(opts, stack[T](w, place{n.depth + 1, n.heard || opts.Listeners != nil}, 3)...))
	n.maxCalls, n.ownErrors = 0, true
	for _, inner := range w.nodes[first:] {
		n.hedges = n.hedges || inner.hedges
	}
	if w.percent(30) {
		p = p.WithDiscard(discard[T])
	}
	return p.AsStrategy()
}
