package batch

import (
	"slices"
	"time"
)

// item is a value from the sequence that is not done yet.
type item[T any] struct {
	value T
	index int
	err   error // the latest, or nil
	fault error // the latest that was the dependency's, or nil
}

// job is the items that go in one call. Under [Run] it has one.
type job[T any] struct {
	items []item[T]
	record
	calls      int       // of the operation
	failures   int       // since the job last shrank; they set the backoff
	whole      bool      // the latest failure did not say which items were at fault
	overloaded time.Time // since when its failures have been an overload, or zero
	rejections int       // by the pipeline
	admittedAt int       // [throttle.admitted] at the latest rejection
	due        time.Time // of the next call
}

// split moves half of the items to a new job. Each half starts its backoff afresh.
func (j *job[T]) split() *job[T] {
	half := len(j.items) / 2
	j.failures = 1
	other := &job[T]{items: slices.Clone(j.items[half:]), calls: j.calls, failures: j.failures, due: j.due}
	j.items = slices.Clone(j.items[:half])
	return other
}

// waiting is a heap of the jobs that have had a turn, with the next one due on top.
type waiting[T any] []*job[T]

func (w waiting[T]) Len() int           { return len(w) }
func (w waiting[T]) Less(i, j int) bool { return w[i].due.Before(w[j].due) }
func (w waiting[T]) Swap(i, j int)      { w[i], w[j] = w[j], w[i] }
func (w *waiting[T]) Push(j any)        { *w = append(*w, j.(*job[T])) }
func (w *waiting[T]) Pop() any          { return takeLast((*[]*job[T])(w)) }

// leastSuspect returns the index of the due job with the fewest strikes, and of those the first due. The top must be due.
func (w waiting[T]) leastSuspect(now time.Time) (best int) {
	for i, j := range w {
		if !j.due.After(now) && (j.strikes < w[best].strikes || j.strikes == w[best].strikes && w.Less(i, best)) {
			best = i
		}
	}
	return best
}

// takeFirst removes the first element of a list, or returns nil.
func takeFirst[E any](list *[]*E) (first *E) {
	if l := *list; len(l) > 0 {
		first, l[0], *list = l[0], nil, l[1:]
	}
	return first
}

// takeLast removes the last element of a list, or returns nil.
func takeLast[E any](list *[]*E) (last *E) {
	if l, n := *list, len(*list)-1; n >= 0 {
		last, l[n], *list = l[n], nil, l[:n]
	}
	return last
}
