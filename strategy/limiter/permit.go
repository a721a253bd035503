package limiter

import (
	"sync/atomic"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/limiter/internal/bucket"
	"github.com/holdfast/holdfast/strategy/limiter/internal/queue"
)

// Result is how a call that had a permit ended. It is [outcome.KindRejected] for a call that
// never began, was refused further in, or panicked.
type Result = outcome.Kind

// Permit is the right to make one call. Only the first Release or Refund of a permit and its
// copies has an effect, from whichever goroutine. The zero Permit has nothing to give back.
type Permit struct {
	loan *loan // nil unless an adaptive limit is in force
	// An issuer and a token, rather than a closure, cost no allocation.
	issuer issuer
	token  admission
	// returned is nil in a permit that stays in this package, which returns it exactly once.
	returned *atomic.Bool
	// charges may also be set beside an error, with no cost, for a dry run.
	charges *chargeList
	// refusal is set only beside an error.
	refusal refusal
}

// admission is what a limiter knows of a call when it begins.
type admission struct {
	rate   bucket.Call   // of a Rate
	tab    *tab          // of a Rate, for an Outbound request
	tenant *queue.Tenant // of a Concurrency or an Adaptive
	ticket ticket        // of an Adaptive, or of those in an All or behind a wrapper
}

type issuer interface {
	release(token admission, kind outcome.Kind)
}

// refunder is an issuer that gives back more for a call that cost the dependency nothing. The kind is
// [outcome.KindRejected] if the call never began.
type refunder interface {
	refund(token admission, kind outcome.Kind)
}

// NewPermit returns a permit whose Release calls release.
func NewPermit(release func(Result)) Permit {
	if release == nil {
		return Permit{}
	}
	return Permit{issuer: releaseFunc(release), returned: new(atomic.Bool)}
}

// Release gives the permit back, and tells the limiter how the call ended.
func (p Permit) Release(r Result) { p.release(r) }

// Refund takes the place of Release for a call that never began. It is Release with
// [outcome.KindRejected], and a rate limiter also gets its tokens back.
func (p Permit) Refund() { p.refund(outcome.KindRejected) }

func (p *Permit) refund(kind outcome.Kind) {
	if first := p.claim(); first {
		refund(p.issuer, p.token, kind)
	}
}

// WithRefund returns a permit like p whose [Permit.Refund] also calls refund. A rate limiter of
// your own returns Permit{}.WithRefund, so that a call which [All] refuses spends nothing in it.
// The strategy also calls refund, and then releases p as usual, for an [Outbound] request that was never sent.
func (p Permit) WithRefund(refund func()) Permit {
	if refund != nil {
		p.issuer = &refundable{inner: p.issuer, giveBack: refund}
		p.guard()
	}
	return p
}

// guard makes p safe to hand to a user, who may return it twice.
func (p *Permit) guard() {
	if p.returned == nil {
		p.returned = new(atomic.Bool)
	}
}

// claim marks p as returned, and reports whether it was still out.
func (p *Permit) claim() bool { return p.returned == nil || !p.returned.Swap(true) }

func (p *Permit) release(kind outcome.Kind) {
	if first := p.claim(); first && p.issuer != nil {
		p.issuer.release(p.token, kind)
	}
}

// releaser returns a function that releases a copy of p.
func (p Permit) releaser(kind outcome.Kind) func() { return func() { p.release(kind) } }

// refund tells from, unless it is nil, that the call cost the dependency nothing, and how it ended.
func refund(from issuer, token admission, kind outcome.Kind) {
	if r, ok := from.(refunder); ok {
		r.refund(token, kind)
	} else if from != nil {
		from.release(token, kind)
	}
}

type releaseFunc func(Result)

func (f releaseFunc) release(_ admission, kind outcome.Kind) { f(kind) }

type refundable struct {
	inner    issuer // may be nil
	giveBack func()
}

func (r *refundable) release(token admission, kind outcome.Kind) {
	if r.inner != nil {
		r.inner.release(token, kind)
	}
}

func (r *refundable) refund(token admission, kind outcome.Kind) {
	defer refund(r.inner, token, kind)
	r.giveBack()
}
