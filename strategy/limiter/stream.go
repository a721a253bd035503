package limiter

import (
	"context"
	"sync"

	"github.com/holdfast/holdfast/outcome"
)

// Stream is the context of a call whose response may begin long before the call returns, such as a
// handler that flushes. Give it to the pipeline, and not to pipelines inside the call. It must not be copied.
type Stream struct {
	context.Context

	mu     sync.Mutex
	issuer responder // of the innermost permit that is out and cares
	token  admission
}

type streamKey struct{}

// Value is [context.Context.Value].
func (s *Stream) Value(key any) any {
	if _, ok := key.(streamKey); ok {
		return s
	}
	return s.Context.Value(key)
}

// Begin tells the [Adaptive] that admitted the call that the response has begun. The call's latency
// ends there, and from then on it counts only toward MaxLimit. Later calls of Begin do nothing.
func (s *Stream) Begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.issuer != nil {
		s.issuer.respond(s.token, outcome.KindAnswered)
		s.issuer = nil
	}
}

// streamOf returns the Stream of ctx, with p attached, or nil. Detach p before it is returned.
func streamOf(ctx context.Context, p *Permit) *Stream {
	issuer, cares := p.issuer.(responder)
	if !cares {
		return nil
	}
	s, _ := ctx.Value(streamKey{}).(*Stream)
	s.attach(issuer, p.token)
	return s
}

func (s *Stream) attach(issuer responder, token admission) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.issuer, s.token = issuer, token
	}
}

func (s *Stream) detach() { s.attach(nil, admission{}) }
