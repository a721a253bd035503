package cache

import (
	"context"
	"sync"
	"time"
)

// Source says where the answer to a call came from. It is also the state of the gauge of calls.
type Source string

// The sources of an answer. The zero Source says that no cache has answered.
const (
	SourceHit    Source = "hit"    // a fresh value, with no call
	SourceMiss   Source = "miss"   // the caller's own call
	SourceShared Source = "shared" // the call of another caller
	SourceStale  Source = "stale"  // an old value, in place of a failure
)

// Info tells how a cache answered a call.
type Info struct {
	Source Source
	// Age is the time since a fresh or stale value was stored.
	Age time.Duration
	// Err is the failure that a stale value hid. In a backoff it is that of an earlier call.
	Err error
}

// WithInfo returns a context for an execution, and a function that afterwards tells how the cache
// answered it. If the context is used more than once, the latest answer counts. A cache nested in
// the call of another does not change the Info.
func WithInfo(ctx context.Context) (context.Context, func() Info) {
	slot := new(infoSlot)
	if ctx == nil { // Execute reports it.
		return nil, slot.get
	}
	return withNote(ctx, &note{info: slot}), slot.get
}

type infoSlot struct {
	mu   sync.Mutex
	info Info
}

func (s *infoSlot) get() Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.info
}

func setInfo(ctx context.Context, info Info) {
	if n := noteOf(ctx); n != nil && n.info != nil {
		n.info.mu.Lock()
		defer n.info.mu.Unlock()
		n.info.info = info
	}
}
