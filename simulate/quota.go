package simulate

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/holdfast/holdfast/strategy/limiter"
)

// Quota is what a metered [Server] allows. It refuses a call beyond that with
// [ErrOverQuota] and a retry-after hint, as with a 429.
type Quota struct {
	// Requests and Tokens are allowed in each Period. Either may be 0, for no limit.
	Requests, Tokens int
	Period           time.Duration
	// FixedWindow makes each quota start afresh every Period. Without it they refill steadily.
	FixedWindow bool
	// CallTokens is what a call uses on average. Calls use from a fifth of it to nine fifths.
	CallTokens int
	// EstimateFactor is the multiple of that use which [Estimate] gives beforehand. 0 means 1.
	EstimateFactor float64
	// HoldsEstimate makes the server charge the estimate while a call runs, and correct it afterwards.
	HoldsEstimate bool
	// OthersShare is the part of each quota that other clients ask for, at random times.
	OthersShare float64
	// Tenant, unless empty, confines the quota to the [Callers] of that Tenant.
	Tenant string
	// NoRetryAfter leaves the hint out of a refusal.
	NoRetryAfter bool
}

// Answer is what a server with a [Quota] says when a call ends.
type Answer struct {
	// Requests and Tokens are the quotas as they stood when the call arrived. Remaining is -1 for
	// one that has no limit.
	Requests, Tokens limiter.Quota
	// Used is the tokens that the call was charged.
	Used int
	// RetryAfter is the hint of a call that the quota refused, in whole seconds, or else 0.
	RetryAfter time.Duration
}

// OnAnswer has f called with each [Answer] that this copy of the client gets, just before the call
// returns and with its context. It stands for the headers and the usage in a response. Call it
// while the client is being made.
func (s Setup) OnAnswer(f func(context.Context, Answer)) {
	if s.listeners != nil && f != nil {
		*s.listeners = append(*s.listeners, f)
	}
}

type answerListeners []func(context.Context, Answer)

type listenersKey struct{}

// attach wraps client, so that l gets the answer of each of its calls.
func (l *answerListeners) attach(client ExecuteFunc) ExecuteFunc {
	if len(*l) == 0 {
		return client
	}
	return func(ctx context.Context, op func(context.Context) error) error {
		return client(context.WithValue(ctx, listenersKey{}, l), op)
	}
}

func tellListeners(ctx context.Context, a Answer) {
	if l, ok := ctx.Value(listenersKey{}).(*answerListeners); ok {
		for _, f := range *l {
			f(ctx, a)
		}
	}
}

// Estimate returns the tokens that the request of ctx expects to use, or 0 in a world with no quota
// of tokens. Use it as a rate limiter's Cost.
func Estimate(ctx context.Context) (tokens int) {
	if v := visitOf(ctx); v != nil {
		_, tokens = v.run.world.tokensOf(v.id)
	}
	return tokens
}

// tokensOf returns what each call of a request uses, and what its caller expects.
func (w *World) tokensOf(request int) (used, estimate int) {
	q := &w.Server.Quota
	exact := float64(q.CallTokens) * (0.2 + 1.6*w.rand(drawTokens, request, 0).Float64())
	return int(math.Round(exact)), int(math.Round(exact * cmp.Or(q.EstimateFactor, 1)))
}

// othersCalls returns the number of calls that other clients make in d.
func (q Quota) othersCalls(d time.Duration) float64 {
	if q.OthersShare == 0 {
		return 0
	}
	return q.OthersShare * float64(q.Requests+q.Tokens/max(q.CallTokens, 1)) * float64(d) / float64(q.Period)
}

// quotaScenarios test a client of a metered API. Callers ask for 15 calls a second, and the quota allows 10.
func quotaScenarios() []World {
	world := func(name string, requests, tokens int) World {
		return World{
			Name: "quota-" + name, Duration: 10 * time.Minute, AttemptTimeout: 20 * second, Callers: atRandom(15),
			Server: Server{
				Latency: Latency{Mean: 2 * second, Shape: LogNormal, Spread: 0.5},
				Quota:   Quota{Requests: requests, Tokens: tokens, Period: time.Minute, CallTokens: 500, EstimateFactor: 4, OthersShare: 1.0 / 3},
			},
		}
	}
	window := world("window", 600, 300_000)
	window.Server.Quota.FixedWindow = true
	return []World{world("requests", 600, 900_000), world("tokens", 1800, 300_000), world("both", 600, 300_000), window}
}
