package resilienthttp

import (
	"errors"
	"net/http"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/predicate"
)

// Transient is the [predicate.Predicate] for outcomes that another attempt may
// improve: the statuses 408, 429, 500, 502, 503 and 504, and errors such as a
// refused connection, a reset or an attempt's timeout.
//
// It does not match a cancellation, a rejection, or an error that cannot improve,
// such as a bad certificate, an unknown host, a proxy's refusal or an invalid request.
// Whether the request is safe to repeat is for the [Transport] to say.
//
// These cannot improve either: an error of the Proxy function, if the base is an http.Transport
// itself; a token endpoint's refusal; a failed TLS handshake, unless the connection or the
// server's own trouble is to blame; and an error of the request's body. Any other error of the
// base matches, unless the base wraps it in retry.Permanent. So does an upload that stalls until
// the attempt times out, a token endpoint's 5xx, and a proxy's refusal in unusual words.
func Transient(a predicate.Arguments[*http.Response]) bool {
	if err := a.Outcome.Err; err != nil {
		return outcome.KindOf(err).IsFault() && !a.Context.IsCancellation(err) && !errors.Is(err, outcome.ErrRejected) &&
			!errors.Is(err, outcome.ErrUnknown) && !permanent(err)
	}
	kind, _ := kindOf(a.Outcome)
	return kind.IsFault()
}

// kindOf is the transport's classifier: what a response or an error says of the host.
func kindOf(o outcome.Outcome[*http.Response]) (outcome.Kind, bool) {
	if o.Err != nil {
		return outcome.KindCallerFault, permanent(o.Err)
	}
	if o.Value == nil {
		return outcome.KindAnswered, false
	}
	return kindOfStatus(o.Value.StatusCode), true
}

func kindOfStatus(status int) outcome.Kind {
	switch status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return outcome.KindOverloaded
	case http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout:
		return outcome.KindFailed
	}
	return outcome.KindAnswered
}
