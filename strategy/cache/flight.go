package cache

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/pipeline"
)

// longestSharedWait is the age from which a flight takes no more callers. Without that,
// one call that hangs under no deadline would take its key with it for good.
const longestSharedWait = 30 * time.Second

// flight is the search for one value, which its callers share. One of them at a time leads: it makes the
// call, on its own goroutine and with its own operation. If it leaves, a follower
// takes over, so no operation has to outlive its Execute.
//
// A call that starts again loses its progress, so a follower with time for only one call can time
// out.
type flight struct {
	id        valueID
	age       clock.Stopwatch
	outdated  atomic.Bool   // Its key was invalidated, or a later flight has stored a value.
	overtaken chan struct{} // It is closed in the second case, for the followers to take that value.
	done      chan struct{}
	result    result // It is set before done is closed.
	waits     waits

	refusedRetries atomic.Int64 // its calls that failed, and were then refused another attempt
	renewAfter     atomic.Int64 // what [dependOn] has said, for the entry of its value

	// The store's lock guards these.
	followers    map[*follower]struct{}
	draining     <-chan struct{} // the leader's
	passed       chan struct{}   // It is made for followers who drain, and closed when the leader changes.
	inBackground bool
	refusals     int
	firstRefusal time.Duration // its age then
}

// follower is a caller who waits for a flight.
type follower struct {
	until      time.Time // when it will stop waiting; zero for never
	draining   <-chan struct{}
	lead       chan struct{} // closed, under the store's lock, to make it the leader
	passedOver int           // the times that another was made the leader
}

func (w *follower) promoted() bool { return isClosed(w.lead) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// result is what a flight gives its followers.
type result struct {
	value any
	err   error
	// failure, unless nil, is what a stale value may hide.
	failure error
	// private says that the outcome is the leader's alone, so each follower must make a call of its own.
	private bool
	// renewAfter is that of the value's entry.
	renewAfter time.Duration
}

func outdate(flights []*flight) {
	for _, f := range flights {
		f.outdated.Store(true)
	}
}

// joinable returns the flight that a new caller should follow, or nil. Call it under the lock.
func (s *Store) joinable(id valueID) *flight {
	for _, f := range slices.Backward(s.flights[id.key]) {
		if f.id == id {
			if f.outdated.Load() || f.age.Elapsed() >= longestSharedWait {
				return nil
			}
			return f
		}
	}
	return nil
}

// begin adds a flight. Call it under the lock.
func (s *Store) begin(ctx pipeline.Context, id valueID) *flight {
	f := &flight{id: id, age: clock.Start(ctx.Clock()), draining: ctx.Draining(), overtaken: make(chan struct{}), done: make(chan struct{})}
	s.flights[id.key] = append(s.flights[id.key], f)
	return f
}

// follow adds a follower. Call it under the store's lock.
func (f *flight) follow(until time.Time, draining <-chan struct{}) *follower {
	if f.followers == nil {
		f.followers = make(map[*follower]struct{})
	}
	w := &follower{until: until, draining: draining, lead: make(chan struct{})}
	f.followers[w] = struct{}{}
	return w
}

// outlasts reports whether a caller drains and the leader does not. That leader may go on retrying, whereas one
// who drains too has only its attempt in flight left, which is worth waiting for. Call it under the store's lock.
func (f *flight) outlasts(draining <-chan struct{}) bool {
	return isClosed(draining) && !isClosed(f.draining)
}

// drainsWith reports whether w, which drains, should wait for the present leader. The channel tells when to ask again.
func (s *Store) drainsWith(f *flight, w *follower) (passed <-chan struct{}, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.passed == nil {
		f.passed = make(chan struct{})
	}
	return f.passed, !f.outlasts(w.draining)
}

// leave ends the wait of w, unless the flight has ended. If w has just been made the leader, that passes to the next.
func (s *Store) leave(f *flight, w *follower) (ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if isClosed(f.done) {
		return true
	}
	delete(f.followers, w)
	if w.promoted() {
		s.resignLocked(f)
	}
	return false
}

// resign is for a leader who has nothing to share.
func (s *Store) resign(f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resignLocked(f)
}

func (s *Store) resignLocked(f *flight) {
	if next := f.nextLeader(func(*follower) bool { return true }); next != nil {
		f.passTo(next)
	} else {
		s.endLocked(f, result{private: true})
	}
}

// giveUp is end for a leader whose time ran out. A follower who can wait beyond that takes over instead.
func (s *Store) giveUp(f *flight, r result, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next := f.nextLeader(func(w *follower) bool { return later(w.until, at) }); next != nil {
		f.passTo(next)
	} else {
		s.endLocked(f, r)
	}
}

// nextLeader returns the eligible follower who can wait longest, or nil. Those who have been passed over
// more often come first, since a caller with no deadline may yet cancel, and so may each that follows it.
func (f *flight) nextLeader(eligible func(*follower) bool) (next *follower) {
	for w := range f.followers {
		if eligible(w) && (next == nil || w.passedOver > next.passedOver || w.passedOver == next.passedOver && later(w.until, next.until)) {
			next = w
		}
	}
	return next
}

func (f *flight) passTo(next *follower) {
	delete(f.followers, next)
	f.inBackground, f.draining = false, next.draining
	if f.passed != nil {
		close(f.passed)
		f.passed = nil
	}
	for w := range f.followers {
		w.passedOver++
	}
	close(next.lead)
}

// later reports whether a comes after b, where the zero time is never.
func later(a, b time.Time) bool { return !b.IsZero() && (a.IsZero() || a.After(b)) }

// end gives r to the followers, and reports whether there were any.
func (s *Store) end(f *flight, r result) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.endLocked(f, r)
}

// endWith is end for a flight whose answer replaces the stored one. A nil entry removes that. It reports
// whether the answer went to the store or to a follower.
func (s *Store) endWith(f *flight, r result, e *entry) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := !f.outdated.Load()
	if current {
		s.put(f.id, e)
		flights := s.flights[f.id.key]
		for _, older := range flights[:slices.Index(flights, f)] {
			if older.id == f.id && !older.outdated.Swap(true) && e != nil {
				close(older.overtaken)
			}
		}
	}
	return s.endLocked(f, r) || current && e != nil
}

func (s *Store) endLocked(f *flight, r result) bool {
	if rest := slices.DeleteFunc(s.flights[f.id.key], func(other *flight) bool { return other == f }); len(rest) > 0 {
		s.flights[f.id.key] = rest
	} else {
		delete(s.flights, f.id.key)
	}
	f.result = r
	close(f.done)
	return len(f.followers) > 0
}
