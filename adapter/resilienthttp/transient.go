package resilienthttp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/predicate"
)

// Transient is the [predicate.Predicate] for outcomes that another attempt may
// improve: the statuses 408, 429, 500, 502, 503 and 504, and errors such as a
// refused connection, a reset or an attempt's timeout.
//
// It does not match a cancellation, a rejection, a bad certificate, a refused TLS
// handshake, an unknown host or a request that net/http finds invalid. Whether the
// request is safe to repeat is for the [Transport] to say.
func Transient(a predicate.Arguments[*http.Response]) bool {
	if err := a.Outcome.Err; err != nil {
		return outcome.KindOf(err).IsFault() && !a.Context.IsCancellation(err) && !errors.Is(err, outcome.ErrRejected) && !permanent(err)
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

// permanent reports whether another attempt would end in the same error.
func permanent(err error) bool {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.IsNotFound
	}
	// A proxy's alert comes inside a second OpError.
	for op, ok := errors.AsType[*net.OpError](err); ok; op, ok = errors.AsType[*net.OpError](op.Err) {
		if op.Op == "remote error" {
			return refusesClient(op.Err)
		}
	}
	return holds[*tls.CertificateVerificationError](err) || holds[tls.RecordHeaderError](err) ||
		holds[x509.UnknownAuthorityError](err) || holds[x509.HostnameError](err) ||
		holds[x509.CertificateInvalidError](err) || holds[*net.AddrError](err) || holds[*getBodyError](err) ||
		errors.Is(err, http.ErrSchemeMismatch) || errors.Is(err, errBaseNoResponse) || saysPermanent(err.Error())
}

func holds[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// refusesClient reports whether a TLS alert from the server objects to something
// that the next handshake would offer again. crypto/tls does not export the type
// of a received alert, but prints it as it does a [tls.AlertError].
func refusesClient(alert error) bool {
	return alert != nil && slices.ContainsFunc([]tls.AlertError{ // RFC 8446, section 6
		40,  // handshake_failure
		42,  // bad_certificate
		43,  // unsupported_certificate
		44,  // certificate_revoked
		45,  // certificate_expired
		46,  // certificate_unknown
		48,  // unknown_ca
		49,  // access_denied
		70,  // protocol_version
		71,  // insufficient_security
		112, // unrecognized_name
		116, // certificate_required
		120, // no_application_protocol
	}, func(a tls.AlertError) bool { return a.Error() == alert.Error() })
}

// quoted matches what an error repeats of a URL or of a server's answer.
var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// saysPermanent knows the errors that net/http gives no type. A test provokes each.
func saysPermanent(text string) bool {
	text = quoted.ReplaceAllLiteralString(text, "")
	return slices.ContainsFunc([]string{
		"unsupported protocol scheme",
		"invalid Trailer key",
		"http: no Host in request URL",
		"http: nil Request.Header",
		"http: ContentLength=",
		"http: Request.ContentLength=",
		"net/http: invalid header",
		"net/http: invalid trailer",
		"net/http: invalid method",
		"net/http: can't write control character",
		"net/http: server response headers exceeded",
		"http2: invalid Host header",
		"http2: invalid request :path",
		"http2: invalid Connection request header",
		"http2: invalid Transfer-Encoding request header",
		"http2: invalid Upgrade request header",
		"http2: request body larger than specified content length",
		"http2: response header list larger than advertised limit",
	}, func(s string) bool { return strings.Contains(text, s) })
}
