package resilientgrpc

import (
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/predicate"
)

// pushbackKey is the trailer of gRPC's proposal A6.
const pushbackKey = "grpc-retry-pushback-ms"

// envoyKey marks a call that Envoy's rate limit refused.
const envoyKey = "x-envoy-ratelimited"

// RetryAfter returns the wait that a server's pushback or RetryInfo asks for, in a
// pipeline that [ClientInterceptors] run. Use it as a retry's DelayGenerator.
//
// A retry without it waits for the pushback inside the next attempt's timeout.
func RetryAfter(args predicate.Arguments[any]) (time.Duration, bool) {
	return outcome.RetryAfter(args.Outcome.Err)
}

// readPushback returns the longest wait that a failure's trailer and status ask for, and
// whether they ask at all. The wait is negative if either forbids a retry.
func readPushback(trailer metadata.MD, err error) (wait time.Duration, present bool) {
	wait, present = trailerPushback(trailer)
	for _, detail := range status.Convert(err).Details() {
		info, ok := detail.(*errdetails.RetryInfo)
		if !ok || info.GetRetryDelay() == nil {
			continue
		}
		delay := info.GetRetryDelay().AsDuration()
		if wait < 0 || delay < 0 {
			return -1, true
		}
		wait, present = max(wait, delay), true
	}
	return wait, present
}

// trailerPushback returns the wait in a trailer, and whether there is one. The
// wait is negative if the server forbids a retry, as it does with a negative,
// malformed or repeated value, and as Envoy's rate limit does.
func trailerPushback(trailer metadata.MD) (wait time.Duration, present bool) {
	if trailer[envoyKey] != nil {
		return -1, true
	}
	values := trailer.Get(pushbackKey)
	if len(values) == 0 {
		return 0, false
	}
	ms, err := strconv.ParseInt(values[0], 10, 32)
	if err != nil || len(values) > 1 {
		return -1, true
	}
	return time.Duration(ms) * time.Millisecond, true
}

// pushbackTrailer rounds up, so that a client does not come back too early.
func pushbackTrailer(wait time.Duration) metadata.MD {
	ms := (min(wait, longestDuration) + time.Millisecond - 1).Milliseconds()
	return metadata.Pairs(pushbackKey, strconv.FormatInt(ms, 10))
}
