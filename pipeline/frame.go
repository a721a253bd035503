package pipeline

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/outcome"
)

// frame is one pipeline's part in an execution. The outermost frame has the
// properties, and is itself the context that a first attempt gets.
type frame struct {
	*scope
	caller      context.Context
	properties  atomic.Pointer[property]
	reached     atomic.Pointer[reachLog]
	hasDeadline bool          // of the caller
	drainable   bool          // The caller comes from [WithDrain].
	requestKeys atomic.Uint32 // counts the calls of [KeyFromRequest]
}

// scope is the settings of a frame's layers, and its links to other frames.
type scope struct {
	configs []layerConfig
	values  context.Context // nil unless the layers are those of a [Dynamic]
	// The other fields are zero in an outermost frame. A frame that joins an
	// execution takes its properties from outermost, its account from operation,
	// and the settings that it lacks from inherited.
	outermost, operation *frame
	inherited            settings
	// outer and outerLayer are where this scope began, for [Context.MayRetry].
	outer      *scope
	outerLayer *layerConfig
}

// join makes s part of the execution that f belongs to.
func (s *scope) join(f *frame) { s.outermost, s.operation = f.root(), f.operationFrame() }

// beginAt notes that s runs inside the layer of ctx.
func (s *scope) beginAt(ctx Context) {
	if ctx.frame != nil {
		s.outer, s.outerLayer = ctx.frame.scope, ctx.config()
	}
}

func (f *frame) root() *frame {
	if f.outermost != nil {
		return f.outermost
	}
	return f
}

// operationFrame returns the frame that knows whether f's operation is repeatable.
func (f *frame) operationFrame() *frame {
	if f.operation != nil {
		return f.operation
	}
	return f
}

// follow makes ctx the caller. The Err method of a clockwork fake's deadline blocks
// until it is done, so a context with a deadline is asked through Done. Any other
// is asked through Err, which is quicker and does not make it allocate a channel.
func (f *frame) follow(ctx context.Context) {
	f.caller = ctx
	_, f.hasDeadline = ctx.Deadline()
	f.drainable = ctx.Value(outcome.ErrDrained) != nil
}

func (f *frame) Deadline() (deadline time.Time, ok bool) {
	if !f.hasDeadline {
		return deadline, false
	}
	return f.caller.Deadline()
}

func (f *frame) Done() <-chan struct{} { return f.caller.Done() }

func (f *frame) Err() error {
	if !f.hasDeadline || isDone(f.caller) {
		return f.caller.Err()
	}
	return nil
}

func (f *frame) Value(key any) any {
	switch key := key.(type) {
	case executionKey:
		return f
	case startsKey: // Whatever starts inside an execution is underway.
		return nil
	case turnKey:
		return presentTurn(f.caller)
	case *keyID:
		if p := f.properties.Load().find(key); p != nil {
			return p.value
		}
	}
	if f.values != nil {
		if v := f.values.Value(key); v != nil {
			return v
		}
	}
	return f.caller.Value(key)
}

// executionKey finds the nearest *frame or Context among a context's ancestors.
type executionKey struct{}

// position packs a layer's index and the attempt number into one word, which
// keeps a Context small enough for the compiler to pass in registers.
type position uint64

const (
	layerBits  = 16
	maxLayers  = 1<<layerBits - 1
	maxAttempt = 1<<(64-layerBits) - 1
)

func (p position) layer() int   { return int(p & maxLayers) }
func (p position) attempt() int { return int(p >> layerBits) }

func (p position) withLayer(index position) position { return p&^maxLayers | index }

func (p position) withAttempt(n int) position {
	if uint64(n) > maxAttempt { // A negative n is above it too.
		return p&maxLayers | min(position(max(n, 0)), maxAttempt)<<layerBits
	}
	return p&maxLayers | position(n)<<layerBits
}

// isDone tests Done rather than Err, which blocks on a clockwork fake's context.
func isDone(ctx context.Context) bool {
	if f, ok := ctx.(*frame); ok { // It knows whether the quicker way is safe.
		return f.Err() != nil
	}
	return isClosed(ctx.Done())
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
