package bucket

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/pipeline"
)

// timeline is the time of a [Set], on the clock of the first call. A pause or a settlement may come
// before any call, so the clock of its context is borrowed until then.
type timeline struct{ current atomic.Pointer[timeSource] }

type timeSource struct {
	watch    clock.Stopwatch
	before   time.Duration // what had passed when watch was started
	borrowed bool
}

// follow takes the clock of a call, unless an earlier call has given one.
func (t *timeline) follow(ctx pipeline.Context) {
	for old := t.current.Load(); old == nil || old.borrowed; old = t.current.Load() {
		t.current.CompareAndSwap(old, &timeSource{watch: clock.Start(ctx.Clock()), before: old.now()})
	}
}

// borrow takes the clock of ctx if t has none.
func (t *timeline) borrow(ctx context.Context) {
	if t.current.Load() == nil {
		t.current.CompareAndSwap(nil, &timeSource{watch: clock.Start(pipeline.From(ctx).Clock()), borrowed: true})
	}
}

func (t *timeline) now() time.Duration { return t.current.Load().now() }

func (s *timeSource) now() time.Duration {
	if s == nil {
		return 0
	}
	return s.before + s.watch.Elapsed()
}
