package redislimiter

import (
	"sync"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// These are as in the local rate limiter.
const (
	// A late call doubles the time for an answer, and an answer takes this part off it.
	answerDecay = 256
	// The queue is to blame for a late call only if the wait was at least this part of the time left after it.
	blameDivisor = 4
	// This part of a call's time is always left for waiting, so that calls still correct the estimate.
	waitingShare = 4
)

// answerTimes has the time before its deadline that a queued call needs for its answer, for a bounded number of
// keys. Without it, a standing queue starts every call just before its deadline, and the whole rate is spent on
// calls that time out. A key has none until a call that waited has missed its deadline, and again once a call need not wait.
type answerTimes struct {
	mu    sync.Mutex
	byKey map[string]time.Duration
}

// of returns how much of a call's time to keep for its answer.
func (a *answerTimes) of(key string, timeLeft time.Duration) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return min(a.byKey[key], timeLeft-timeLeft/waitingShare)
}

func (a *answerTimes) forget(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.byKey, key)
}

// watch returns a permit that learns from how a call ends, which starts now after it has waited so long.
func (a *answerTimes) watch(ctx pipeline.Context, key string, waited time.Duration, maxKeys int) limiter.Permit {
	deadline, limited := ctx.Deadline()
	if !limited {
		return limiter.Permit{}
	}
	began := ctx.Clock().Now()
	return limiter.NewPermit(func(r limiter.Result) {
		now := ctx.Clock().Now()
		switch took := now.Sub(began); {
		case r == outcome.KindTimedOut && !now.Before(deadline) && waited >= took/blameDivisor:
			a.raise(key, 2*took, maxKeys)
		case r == outcome.KindAnswered:
			a.decay(key)
		}
	})
}

// raise makes room for a new key by dropping any other, which soon learns its time again.
func (a *answerTimes) raise(key string, d time.Duration, maxKeys int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byKey == nil {
		a.byKey = make(map[string]time.Duration)
	}
	a.byKey[key] = max(a.byKey[key], d)
	for other := range a.byKey {
		if len(a.byKey) <= maxKeys {
			return
		}
		if other != key {
			delete(a.byKey, other)
		}
	}
}

func (a *answerTimes) decay(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if d, ok := a.byKey[key]; ok {
		a.byKey[key] = d - d/answerDecay
	}
}
