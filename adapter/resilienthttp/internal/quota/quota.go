// Package quota reads what a response's headers say of a server's quotas and of when to come back,
// and passes that on to limiters.
package quota

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/holdfast/holdfast/strategy/limiter"
)

// unit is what a quota counts.
type unit int

const (
	unitRequests unit = iota
	unitTokens
	unitInputTokens
	unitOutputTokens
	unitCount
)

// Followers are the limiters of requests, tokens, input tokens and output tokens. Any may be nil.
type Followers [unitCount]limiter.QuotaFollower

// Feed passes on what resp says, with no pause above maxPause. Ctx is that of the attempt, so it has the limiters' keys.
func (q Followers) Feed(ctx context.Context, resp *http.Response, maxPause time.Duration) {
	if age, _ := parseNumber(shortValue(resp.Header, "Age")); age > 0 {
		return // A cache's copy says nothing of the present.
	}
	asked := refusedFor(ctx, resp)
	targets := q.targets(readQuotas(ctx, resp.Header))
	// A refusal that none of the followers' quotas explains must still stop the callers.
	explained := slices.ContainsFunc(targets, func(t target) bool { return t.report.exhausted() })
	for _, t := range targets {
		quota, pause := t.report.quota(), t.report.refillTime()
		if asked > 0 && (t.report.exhausted() || !explained) {
			quota.Reset, pause = 0, asked // Retry-After takes precedence over a reset.
		}
		if t.report.known {
			quota.Reset = min(quota.Reset, maxPause)
			t.follower.Observe(ctx, quota)
		}
		if pause > 0 {
			t.follower.Pause(ctx, min(pause, maxPause))
		}
	}
}

// refusedFor returns the wait that a refusal asks for, or 0. With any other status, Retry-After
// concerns one resource and not the client's other calls.
func refusedFor(ctx context.Context, resp *http.Response) time.Duration {
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	if wait, ok := RetryAfter(ctx, resp.Header); ok {
		return wait
	}
	return 0
}

// target is a follower with the report that concerns it.
type target struct {
	follower limiter.QuotaFollower
	report   report
}

// targets returns each follower once, with the tightest report of its units.
func (q Followers) targets(reports [unitCount]report) []target {
	targets := make([]target, 0, unitCount)
	for unit, f := range q {
		if f == nil {
			continue
		}
		if i := slices.IndexFunc(targets, func(t target) bool { return sameFollower(t.follower, f) }); i >= 0 {
			targets[i].report.tighten(reports[unit])
		} else {
			targets = append(targets, target{f, reports[unit]})
		}
	}
	return targets
}

// sameFollower is ==, except that it does not panic on a type that cannot be compared.
func sameFollower(a, b limiter.QuotaFollower) bool {
	return reflect.ValueOf(a).Comparable() && a == b
}
