package standard

import (
	"context"
	"errors"
	"hash/crc32"
	"sync/atomic"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
)

// witnessSlots bounds the keys and routes that are told apart. Those that hash alike vouch for each other.
const witnessSlots = 1024

// outlasting is the retry of [Options.OutlastOutages]. It has no limit of its own, and counts a call's
// failures only once another call has succeeded after one of them.
type outlasting[T any] struct {
	retry    pipeline.Strategy[T]
	handles  predicate.Predicate[T]
	limit    int
	key      func(context.Context) string
	property pipeline.Key[*trial]

	order   atomic.Uint64               // numbers the starts of calls and their failures
	witness [witnessSlots]atomic.Uint64 // the start of a recent call that was answered
}

// trial is one call through the retry.
type trial struct {
	start    uint64
	failedAt uint64 // of its first failure, or 0
	suspect  bool   // Another call has succeeded since then.
	counted  int
	lift     func() // ends the limit that stopped it
}

func newOutlasting[T any](r retry.Options[T], key func(context.Context) string) pipeline.Strategy[T] {
	o := &outlasting[T]{handles: r.ShouldHandle, limit: r.MaxRetryAttempts, key: key, property: pipeline.NewKey[*trial]("trial")}
	r.MaxRetryAttempts, r.ShouldHandle = retry.Unlimited, o.judge
	o.retry = retry.New(r)
	return o
}

func (o *outlasting[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	t := &trial{start: o.order.Add(1), lift: func() {}}
	defer func() { t.lift() }()
	return o.retry.Execute(ctx.WithContext(o.property.With(ctx.AsContext(), t)), next)
}

func (o *outlasting[T]) Inspect() inspect.Details { return pipeline.Inspect(o.retry) }

// judge is the retry's predicate.
func (o *outlasting[T]) judge(a predicate.Arguments[T]) bool {
	t, _ := o.property.Get(a.Context)
	handled, kind, witness := o.handles(a), pipeline.KindOf(a.Context, a.Outcome), o.witnessOf(a.Context)
	if !handled {
		if kind == outcome.KindAnswered {
			witness.Store(t.start)
		}
		return false
	}
	// Only a call that began after the failure is a witness, since one in flight may just have been ahead of the outage.
	// One is enough, or workers that all had bad items would wait for each other.
	if !t.suspect && t.failedAt > 0 && witness.Load() > t.failedAt {
		t.suspect = true
		t.counted++
	}
	if errors.Is(a.Outcome.Err, outcome.ErrRejected) { // The item is not to blame.
		return true
	}
	if t.counted >= o.limit {
		t.lift = pipeline.LimitRepeats(a.Context, pipeline.RepeatNextPoll, "the retries are spent, and there is no outage")
	}
	switch {
	case t.suspect, kind == outcome.KindAnswered && a.Outcome.Err != nil, kind == outcome.KindCallerFault: // These show no outage.
		t.counted++
	case t.failedAt == 0:
		t.failedAt = o.order.Add(1)
	}
	return true
}

func (o *outlasting[T]) witnessOf(ctx pipeline.Context) *atomic.Uint64 {
	alike := pipeline.Route(ctx.AsContext())
	if o.key != nil {
		alike += " " + o.key(ctx.AsContext())
	}
	return &o.witness[crc32.ChecksumIEEE([]byte(alike))%witnessSlots]
}
