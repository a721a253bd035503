package resilienthttp

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/internal/httpname"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/standard"
)

// Handling returns [Transient], [RetryAfter] and [HostKey] together. Give it to registry.Get,
// for a file's pipeline that knows HTTP and has state for each host. It also keeps a reload
// from giving a [Service] an endpoint that is not a base URL.
func Handling() predicate.Handling[*http.Response] {
	return predicate.Handling[*http.Response]{ShouldHandle: Transient, DelayGenerator: RetryAfter, Key: HostKey, Header: headerOf, ValidateEndpoint: httpname.ValidateBase}
}

// headerOf returns a header of the request that a transport is sending, or else of the one that the middleware is admitting.
func headerOf(ctx context.Context, name string) string {
	incoming, _ := ctx.Value(incomingKey{}).(*http.Request)
	switch req := cmp.Or(outgoing(ctx), incoming); {
	case req == nil:
		return ""
	case strings.EqualFold(name, "Host"):
		return req.Host
	default:
		return req.Header.Get(name)
	}
}

// StandardDefaults returns [standard.Defaults] with [Transient], [RetryAfter] and [HostKey] set, for a
// stack in a pipeline of your own.
func StandardDefaults() standard.Options[*http.Response] {
	return protocol.StandardDefaults(Handling()) //nolint:bodyclose // only a type argument
}

// SDKStack returns the stack for a transport under a vendor's SDK or a proxy, which should do all that it does alone. If the SDK
// has retries, leave them on and give 0. Retries are paced as SDKs pace theirs: from half a second to 8 seconds apart, or for a minute if
// the server asks. The only timeout is wait, unless that is 0, for each attempt's upload and headers. A rate limit opens no
// circuit, since it may be one caller's, and the caller knows when to come back. There is no adaptive limit, since a
// vendor's latency follows what it is asked, and says little of its load.
//
//nolint:bodyclose // only type arguments
func SDKStack(retries int, wait time.Duration) *standard.Options[*http.Response] {
	s := standard.Defaults[*http.Response]()
	s.TotalTimeout, s.AttemptTimeout, s.FlexibleTimeouts, s.Adaptive = 0, wait, false, nil
	s.Breaker.ShouldHandle = func(a predicate.Arguments[*http.Response]) bool {
		limited := a.Outcome.Value != nil && a.Outcome.Value.StatusCode < http.StatusInternalServerError
		return !limited && Transient(a)
	}
	s.Retry.MaxRetryAttempts, s.Retry.Delay, s.Retry.MaxDelay, s.Retry.MaxRetryAfter = retries, sdkDelay, sdkMaxDelay, sdkMaxRetryAfter
	if retries == 0 {
		s.Retry, s.Budget = nil, nil
	}
	return &s
}

const sdkDelay, sdkMaxDelay, sdkMaxRetryAfter = 500 * time.Millisecond, 8 * time.Second, time.Minute
