package pipeline

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/outcome"
)

// visitID names one call of a strategy's Execute method. It is 0 in a [Next] that
// no layer has.
type visitID uint64

// inner returns the ID of the visit that v makes to the layer and attempt at. It is a
// hash, since a counter would cost each layer an atomic operation. Concurrent calls
// therefore need different attempt numbers to be told apart.
func (v visitID) inner(at position) visitID { return v*0x9e3779b97f4a7c15 + visitID(at)<<1 | 1 }

// maxOpenVisits bounds a reachLog. Only a visit that panics stays in it for good.
const maxOpenVisits = 1024

// reachLog lists the visits in progress that have made a call which reached the
// dependency. A strategy may end on a rejection after such a call, as a fallback
// does when its action is refused. Its error cannot show that, so the pipeline
// marks it, and no strategy has to.
type reachLog struct {
	// account is here so that a frame needs one pointer for both. It is nil until something is told.
	account atomic.Pointer[account]

	mu     sync.Mutex
	visits []reachedVisit
	room   [3]reachedVisit // spares visits an allocation in most pipelines
}

type reachedVisit struct {
	id   visitID
	kind outcome.Kind // of its latest call that reached the dependency
}

// noteCall records how a call made in the given visit ended.
func (f *frame) noteCall(id visitID, kind outcome.Kind) {
	switch kind {
	case outcome.KindRejected:
		return
	case outcome.KindCallerFault:
		kind = outcome.KindAnswered // Another mark of this kind would stop another retry.
	}
	log := f.openLog()
	log.mu.Lock()
	defer log.mu.Unlock()
	if i := log.find(id); i >= 0 {
		log.visits[i].kind = kind
	} else if len(log.visits) < maxOpenVisits {
		log.visits = append(log.visits, reachedVisit{id, kind})
	}
}

// endVisit forgets a visit and returns its error. A rejection gets the kind of the
// visit's latest call that reached the dependency, if there was one.
func (l *reachLog) endVisit(id visitID, err error) error {
	if kind, ok := l.remove(id); ok && outcome.KindOf(err) == outcome.KindRejected {
		return outcome.Mark(err, kind)
	}
	return err
}

func (l *reachLog) remove(id visitID) (kind outcome.Kind, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.find(id)
	if i < 0 {
		return kind, false
	}
	kind = l.visits[i].kind
	l.visits = slices.Delete(l.visits, i, i+1)
	return kind, true
}

func (l *reachLog) find(id visitID) int {
	return slices.IndexFunc(l.visits, func(v reachedVisit) bool { return v.id == id })
}

// openLog returns the log of f, which it makes if there is none.
func (f *frame) openLog() *reachLog {
	if f.reached.Load() == nil {
		log := new(reachLog)
		log.visits = log.room[:0]
		f.reached.CompareAndSwap(nil, log)
	}
	return f.reached.Load()
}

// declined counts the calls of the operation that returned a rejection, for [Next.Try].
func (c Context) declined() (n int) {
	if a := c.existingAccount(); a != nil {
		a.change(func(a *account) { n = a.declined })
	}
	return n
}
