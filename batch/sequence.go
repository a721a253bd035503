package batch

import (
	"context"
	"iter"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// maxListing bounds the time that a stopped batch spends reading a slow sequence.
const maxListing = time.Second

// FromChannel returns the items that arrive on c, until c is closed or ctx is done or draining.
// Items that it has not received by then stay in c.
func FromChannel[T any](ctx context.Context, c <-chan T) iter.Seq[T] {
	return func(yield func(T) bool) {
		draining := pipeline.From(ctx).Draining()
		for outcome.Canceled(ctx, nil) == nil {
			select {
			case v, open := <-c:
				if !open {
					return
				}
				if more := yield(v); !more {
					return
				}
			case <-ctx.Done():
			case <-draining:
			}
		}
	}
}

// remainder is the part of a sequence that came after the batch had stopped.
type remainder[T any] struct {
	values []T
	unread bool  // the sequence may have more
	cut    error // the context had stopped when the sequence ended, which may be why it did
}

// feed hands the items to the scheduler, and returns once that has ended. It runs on the caller's goroutine,
// because a goroutine that is blocked in the sequence could not be ended, and its next item would be lost.
func (s *scheduler[T]) feed(items iter.Seq[T]) (rest remainder[T]) {
	returned := false
	defer func() {
		if !returned {
			s.cancel()
		}
		close(s.input)
		<-s.done
	}()
	for v := range items {
		select {
		case s.input <- v:
			continue
		case <-s.stopped:
		}
		rest.values = append(rest.values, v)
		rest.unread = s.crashed.Load() || len(rest.values) > s.opts.MaxHeld || s.now().Sub(s.stoppedAt) >= maxListing
		if rest.unread {
			break
		}
	}
	rest.cut, returned = outcome.Canceled(s.ctx, nil), true
	return rest
}
