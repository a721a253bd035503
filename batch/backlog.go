package batch

import (
	"slices"
	"time"
)

const (
	// linger is how long a bulk call waits for more items.
	linger = 50 * time.Millisecond
	// maxSpares jobs are set aside, from firstStride to maxStride jobs apart.
	maxSpares   = 8
	firstStride = 16
	maxStride   = 256
	// spareTime is how long spares are kept once the sequence is no longer ahead of the workers.
	spareTime = time.Second
	// probeReach is how many more items are read for each probe, so that probes soon get past a run of bad ones.
	probeReach = 16
)

// backlog is the jobs that have had no turn yet.
//
// It sets a few aside as spares. Bad items at the end of a sequence look just like an
// outage, unless an item from earlier on is left to show that the dependency is up.
type backlog[T any] struct {
	size    int       // of a full job
	filling []item[T] // the next job
	since   time.Time // when that got its first item
	queue   []*job[T]
	reach   int // the items to read even if the queue is long enough

	spares     []*job[T]
	stride     int       // the jobs from the latest spare to the next
	sinceSpare int       // the jobs since the latest spare
	aheadAt    time.Time // when the sequence was last ahead of the workers
}

// add takes an item. Ahead says that no worker is free for it, so that it may become a spare.
func (b *backlog[T]) add(it item[T], now time.Time, ahead bool) {
	if len(b.filling) == 0 {
		b.since = now
	}
	b.filling, b.reach = append(b.filling, it), max(b.reach-1, 0)
	if len(b.filling) < b.size {
		return
	}
	b.seal()
	b.sinceSpare++
	if ahead {
		b.aheadAt = now
	}
	if ahead && b.sinceSpare >= b.stride {
		b.setAside()
	}
}

// seal queues the job that is being filled, if any.
func (b *backlog[T]) seal() {
	if len(b.filling) > 0 {
		b.queue, b.filling = append(b.queue, &job[T]{items: b.filling}), nil
	}
}

// setAside makes the latest job a spare, in place of the oldest if there are enough.
func (b *backlog[T]) setAside() {
	b.spares = append(b.spares, takeLast(&b.queue))
	if len(b.spares) > maxSpares {
		b.queue = append(b.queue, takeFirst(&b.spares))
	}
	b.sinceSpare, b.stride = 0, min(max(2*b.stride, firstStride), maxStride)
}

// release queues what has been held back for long enough, or for a sequence that can give no more.
// It returns when there will be more to release, or zero.
func (b *backlog[T]) release(now time.Time, exhausted bool) (next time.Time) {
	if full := b.since.Add(linger); exhausted || !now.Before(full) {
		b.seal()
	} else if len(b.filling) > 0 {
		next = full
	}
	if exhausted && len(b.queue) > 0 {
		b.aheadAt = now
	}
	if len(b.queue) > 0 || len(b.spares) == 0 {
		return next
	}
	if end := b.aheadAt.Add(spareTime); now.Before(end) {
		return sooner(next, end)
	}
	b.queue = append(b.queue, takeLast(&b.spares))
	return next
}

// takeAll empties the backlog.
func (b *backlog[T]) takeAll() []*job[T] {
	b.seal()
	all := slices.Concat(b.queue, b.spares)
	b.queue, b.spares = nil, nil
	return all
}

func (b *backlog[T]) empty() bool { return len(b.queue)+len(b.spares)+len(b.filling) == 0 }

// sooner returns the earlier of two times, of which zero means never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// later returns the later of two times.
func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
