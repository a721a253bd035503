package limiter

import "github.com/holdfast/holdfast/outcome"

// Result is how a call that had a permit ended. It is [outcome.KindRejected] for a call that
// never began, was refused further in, or panicked.
type Result = outcome.Kind

// Permit is the right to make one call. The zero Permit has nothing to give back.
type Permit struct {
	// An issuer and a token, rather than a closure, cost no allocation.
	issuer issuer
	token  admission
	// refusal is set only beside an error.
	refusal refusal
}

type issuer interface {
	release(token admission, kind outcome.Kind)
}

// refunder is an issuer that gives back more for a call that never began.
type refunder interface {
	refund(token admission)
}

// NewPermit returns a permit whose Release calls release.
func NewPermit(release func(Result)) Permit {
	if release == nil {
		return Permit{}
	}
	return Permit{issuer: releaseFunc(release)}
}

// Release gives the permit back, and tells the limiter how the call ended.
// Releasing a permit twice raises a concurrency limit for good.
func (p Permit) Release(r Result) { p.release(r) }

// Refund takes the place of Release for a call that never began. It is Release with [outcome.KindRejected],
// and a rate limiter also gets its tokens back.
func (p Permit) Refund() {
	if r, ok := p.issuer.(refunder); ok {
		r.refund(p.token)
	} else {
		p.release(outcome.KindRejected)
	}
}

// WithRefund returns a permit like p whose [Permit.Refund] also calls refund. A rate limiter of
// your own returns Permit{}.WithRefund, so that a call which [All] refuses spends nothing in it.
func (p Permit) WithRefund(refund func()) Permit {
	if refund == nil {
		return p
	}
	return Permit{issuer: &refundable{permit: p, giveBack: refund}}
}

func (p *Permit) release(kind outcome.Kind) {
	if p.issuer != nil {
		p.issuer.release(p.token, kind)
	}
}

// releaser returns a function that releases a copy of p.
func (p Permit) releaser(kind outcome.Kind) func() { return func() { p.release(kind) } }

type releaseFunc func(Result)

func (f releaseFunc) release(_ admission, kind outcome.Kind) { f(kind) }

type refundable struct {
	permit   Permit
	giveBack func()
}

func (r *refundable) release(_ admission, kind outcome.Kind) { r.permit.release(kind) }

func (r *refundable) refund(admission) {
	defer r.permit.Refund()
	r.giveBack()
}
