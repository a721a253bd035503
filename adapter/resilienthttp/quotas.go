package resilienthttp

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/adapter/resilienthttp/internal/quota"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/strategy/limiter"
)

const defaultMaxPause = time.Minute

// Quotas are the limiters that a [Transport] tells what responses say of a server's quotas, in
// Retry-After, RateLimit, X-RateLimit-* and Anthropic-RateLimit-* headers. Set at least one.
// Each hears only of quotas in its own unit, but a Retry-After can pause any of them. What a
// response says concerns only its own host or endpoint, or the bucket that it names; see [limiter.Scope].
type Quotas struct {
	// Requests counts calls, and Tokens what they cost.
	Requests, Tokens limiter.QuotaFollower
	// InputTokens and OutputTokens are for a server that meters the two apart.
	InputTokens, OutputTokens limiter.QuotaFollower
	// MaxPause bounds the pause that one response can ask for. 0 means 1 minute.
	MaxPause time.Duration
}

var followerFields = [...]string{"Requests", "Tokens", "InputTokens", "OutputTokens"}

func (q *Quotas) followers() quota.Followers {
	return quota.Followers{q.Requests, q.Tokens, q.InputTokens, q.OutputTokens}
}

func (q *Quotas) problems() error {
	var p check.Problems
	set := false
	for unit, f := range q.followers() {
		set = set || f != nil
		if f != nil && check.IsNil(f) {
			p.Addf(followerFields[unit], "is a nil %T: leave it unset", f)
		}
	}
	if !set {
		p.Addf("Requests", "is nil, as are Tokens, InputTokens and OutputTokens: set at least one")
	}
	p.Delay("MaxPause", q.MaxPause)
	return p.Err()
}

// meter returns the call's context as that of an outbound request, by which rate limiters learn its
// scope and whether it was sent.
func (c *call) meter() context.Context {
	c.outbound.Context, c.outbound.Scope = c.values, scopeOf
	return &c.outbound
}

func scopeOf(ctx context.Context) limiter.Scope {
	c, ok := ctx.Value(callKey{}).(*call)
	if !ok {
		return limiter.Scope{}
	}
	return limiter.Scope{Server: HostKey(ctx), Bucket: c.transport.buckets.Of(ctx, c.req)}
}

// feedQuotas passes on what the response to an attempt says.
func (c *call) feedQuotas(ctx context.Context, resp *http.Response) {
	if q := c.transport.opts.Quotas; q != nil {
		bucket := c.transport.buckets.Learn(ctx, c.req, resp.Header)
		q.followers().Feed(ctx, resp, bucket, cmp.Or(q.MaxPause, defaultMaxPause))
	}
}
