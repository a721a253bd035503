package limiter

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// Options configure a limiter strategy. The type parameter only lets [New]
// infer its own.
type Options[T any] struct {
	// Name identifies the layer in errors and events. Empty means "limiter".
	Name string
	// Limiter decides which calls may start.
	Limiter Limiter
	// OnRejected runs for each call that the limiter refuses.
	OnRejected func(Rejected)
	// DryRun lets every call through at once. One that the limiter would have refused or queued is
	// reported as [OnLimiterWouldReject], and takes no permit. The others take theirs, so do not
	// share the Limiter with a strategy that enforces it.
	DryRun bool
}

// Rejected describes a call that a limiter refused.
type Rejected struct {
	Context pipeline.Context
	Err     error
	// Delay is when to try again, or 0 if the limiter gave no hint.
	Delay time.Duration
}

// Defaults returns a new concurrency limiter with [ConcurrencyDefaults].
func Defaults[T any]() Options[T] {
	return Options[T]{Limiter: NewConcurrency(ConcurrencyDefaults())}
}

// Validate reports every invalid field. [pipeline.New] calls it.
func (o Options[T]) Validate() error {
	var p check.Problems
	if check.IsNil(o.Limiter) {
		p.Addf("Limiter", "is nil: make one with NewConcurrency, NewRate or NewAdaptive")
	} else if v, ok := o.Limiter.(pipeline.Validator); ok {
		p.Nested("Limiter", v.Validate())
	}
	return p.Err()
}

// New returns a limiter strategy. [pipeline.New] reports invalid options.
func New[T any](opts Options[T]) pipeline.Strategy[T] {
	follower, _ := opts.Limiter.(HintFollower)
	return &strategy[T]{Options: opts, follower: follower}
}

type strategy[T any] struct {
	Options[T]
	follower HintFollower // the limiter, if it is one
}

func (s *strategy[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	if err := loop.NotStarted(ctx, nil); err != nil {
		return outcome.Outcome[T]{Err: err}
	}
	asked := ctx
	if s.DryRun {
		asked = withRequest(ctx, &request{dryRun: true})
	}
	var permit Permit
	err := acquire(asked, s.Limiter, &permit, nil)
	if err != nil && s.DryRun {
		// The caller of a dry run never sees the limiter's error, even once its context has ended.
		if ended := loop.NotStarted(ctx, nil); ended != nil {
			return outcome.Outcome[T]{Err: ended}
		}
		s.report(ctx, err, permit.refusal)
		return next.Call(withCharges(ctx, permit.charges))
	}
	if err != nil {
		return outcome.Outcome[T]{Err: s.refused(ctx, err, permit.refusal)}
	}
	charged := withCharges(ctx, permit.charges)
	if permit.issuer == nil && s.follower == nil {
		return next.Call(charged)
	}
	var (
		held      loop.Held[T]
		kind      = outcome.KindRejected // A call that panics tells the limiter nothing.
		unused    = true
		returning bool
		ticket    = permit.token.ticket
		stream    = attach(ctx.Context, ticket)
	)
	defer func() {
		defer held.Discard(next) // This discards only after a panic.
		stream.detach(ticket)
		if unused {
			permit.refund(kind)
		} else {
			permit.release(kind)
		}
		if returning {
			held.Take()
		}
	}()
	// A deadline that passed in Acquire says nothing of the dependency.
	if err := loop.NotStarted(ctx, nil); err != nil {
		return outcome.Outcome[T]{Err: err}
	}
	unused = false
	ticket.follow(ctx)
	var before tries
	if _, refunds := permit.issuer.(refunder); refunds {
		before = OutboundOf(ctx.Context).tries()
	}
	if permit.loan != nil {
		var end func()
		charged, end = permit.loan.offer(charged)
		defer end()
	}
	refused := held.Try(charged, next)
	kind = pipeline.KindOf(ctx, held.Outcome)
	if kind.IsFault() && s.follower != nil {
		s.passOnHint(charged, pipeline.ErrorOf(ctx, held.Outcome))
	}
	// Only All refunds a refusal. A lone rate limit may be all that paces a loop of refused calls.
	if p, ok := permit.issuer.(*permits); ok && !p.lone && refused || before.noneSentSince() {
		unused = true
	} else if h := pipeline.LeaseOf(ctx, held.Outcome); h != nil && !h.NoPermits {
		ticket.respond(kind)
		release := permit.releaser(kind)
		permit = Permit{}
		h.Keep(release)
	}
	returning = true
	return held.Outcome
}

// withCharges returns ctx with charges in front of those of outer layers.
func withCharges(ctx pipeline.Context, charges *chargeList) pipeline.Context {
	if charges == nil {
		return ctx
	}
	parent := cmp.Or(ctx.Context, context.Background())
	return ctx.WithContext(context.WithValue(parent, chargesKey{}, charges.before(chargesOf(parent))))
}

// refused returns the error of a call that got no permit.
func (s *strategy[T]) refused(ctx pipeline.Context, err error, why refusal) error {
	if errors.Is(err, ErrCostAboveBurst) || errors.Is(err, errNegativeCost) {
		pipeline.LimitRepeats(ctx, pipeline.RepeatNextPoll, err.Error())
	}
	if errors.Is(err, outcome.ErrRejected) {
		s.rejected(ctx, err, why)
	} else if ctx.IsCancellation(err) {
		return outcome.Mark(err, outcome.KindRejected) // The context ended in the limiter's queue.
	}
	return err
}

// passOnHint tells the limiter of the hint in err, unless a local rejection gave it.
func (s *strategy[T]) passOnHint(ctx pipeline.Context, err error) {
	if hint, ok := outcome.RetryAfter(err); ok && hint > 0 && !errors.Is(err, outcome.ErrRejected) {
		s.follower.FollowHint(ctx, hint)
	}
}

func (s *strategy[T]) rejected(ctx pipeline.Context, err error, why refusal) {
	s.report(ctx, err, why)
	if s.OnRejected != nil {
		delay, _ := outcome.RetryAfter(err)
		s.OnRejected(Rejected{Context: ctx, Err: err, Delay: delay})
	}
}
