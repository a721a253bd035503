package limiter

import (
	"context"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/outcome"
)

// Stream is the context of a call whose response may begin long before the call returns, such as a
// handler that flushes. Give it to the pipeline, and not to pipelines inside the call. It must not be copied.
type Stream struct {
	context.Context

	mu      sync.Mutex
	tickets []ticket  // one for each layer or attempt that has a permit
	first   [1]ticket // saves the usual call an allocation
}

type streamKey struct{}

// Value is [context.Context.Value].
func (s *Stream) Value(key any) any {
	if _, ok := key.(streamKey); ok {
		return s
	}
	return s.Context.Value(key)
}

// Begin tells each [Adaptive] that admitted the call that the response has begun. The call's latency
// ends there, and from then on it counts only toward MaxLimit. Later calls of Begin do nothing, and
// nor does one after the call has returned.
func (s *Stream) Begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tickets {
		t.respond(outcome.KindAnswered)
	}
	s.tickets = nil
}

// attach adds t to the Stream of ctx, and returns that. It returns nil if there is no need to detach t.
func attach(ctx context.Context, t ticket) *Stream {
	if t.flight == nil {
		return nil
	}
	s, ok := ctx.Value(streamKey{}).(*Stream)
	if !ok {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tickets == nil {
		s.tickets = s.first[:0]
	}
	s.tickets = append(s.tickets, t)
	return s
}

func (s *Stream) detach(t ticket) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.tickets, t); i >= 0 {
		s.tickets = slices.Delete(s.tickets, i, i+1)
	}
}
