package resilientgrpc

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/breaker"
)

// Transient matches the failures that another attempt may cure: Unavailable, a
// timeout, and ResourceExhausted with pushback or RetryInfo. It matches no local
// rejection, and no status that is the application's answer, such as NotFound.
//
// Whether a call is safe to repeat is for the interceptors to decide.
func Transient(args predicate.Arguments[any]) bool {
	err := args.Outcome.Err
	if err == nil || errors.Is(err, outcome.ErrRejected) || errors.Is(err, outcome.ErrUnknown) || errors.Is(err, outcome.ErrDrained) {
		return false
	}
	code := codeOf(err)
	_, hinted := outcome.RetryAfter(err)
	return code == codes.DeadlineExceeded || invitesRetry(code, hinted)
}

// kindOf returns the kind of an attempt that ended in err. A status that is the
// application's answer, such as NotFound, is no fault of the server.
func kindOf(err error) outcome.Kind {
	if kind := outcome.KindOf(err); kind != outcome.KindFailed {
		return kind // An inner interceptor or a handler has said more than a status does.
	}
	switch status.Code(err) {
	case codes.Canceled:
		return outcome.KindCanceled
	case codes.DeadlineExceeded:
		return outcome.KindTimedOut
	case codes.ResourceExhausted:
		return outcome.KindOverloaded
	case codes.Unavailable, codes.Internal, codes.Unknown, codes.DataLoss:
		return outcome.KindFailed
	}
	return outcome.KindAnswered
}

// invitesRetry reports whether a status asks for the call to be sent again.
func invitesRetry(code codes.Code, pushback bool) bool {
	return code == codes.Unavailable || code == codes.ResourceExhausted && pushback
}

// grpcError is an error that has a status.
type grpcError interface {
	error
	GRPCStatus() *status.Status
}

// statusError gives an error a status. Were the status merely wrapped, gRPC
// would replace its message.
type statusError struct {
	status *status.Status
	err    error
}

func (e *statusError) Error() string              { return e.err.Error() }
func (e *statusError) Unwrap() error              { return e.err }
func (e *statusError) GRPCStatus() *status.Status { return e.status }
func (e *statusError) Timeout() bool {
	return errors.Is(e.err, context.DeadlineExceeded) && !errors.Is(e.err, context.Canceled)
}

// withStatus returns err with the status that the caller should see: the
// server's own, unless something else ended the call.
func withStatus(err error) error {
	if err == nil {
		return nil
	}
	code := codeOf(err)
	if e, ok := errors.AsType[grpcError](err); ok && e.GRPCStatus().Code() == code {
		return &statusError{e.GRPCStatus(), err}
	}
	return &statusError{status.New(code, err.Error()), err}
}

func codeOf(err error) codes.Code {
	if code := outermostCode(err); code != codes.OK {
		return code
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return codes.DeadlineExceeded
	case errors.Is(err, context.Canceled):
		return codes.Canceled
	}
	return codes.Internal
}

// outermostCode returns the code of the first error in err's tree that has one,
// or OK. That is what ended the call; the rest are earlier failures.
//
//nolint:errorlint // errors.As would not tell which of several types comes first
func outermostCode(err error) codes.Code {
	switch e := err.(type) {
	case grpcError:
		return e.GRPCStatus().Code()
	case *breaker.OpenError:
		return codes.Unavailable
	case *outcome.TimeoutError:
		return codes.DeadlineExceeded
	case *outcome.CanceledError:
		switch {
		case e.Timeout():
			return codes.DeadlineExceeded
		case errors.Is(e.Err, outcome.ErrDrained):
			return codes.Unavailable
		}
		return codes.Canceled
	}
	if e, ok := err.(interface{ Is(error) bool }); err == outcome.ErrRejected || ok && e.Is(outcome.ErrRejected) {
		return codes.ResourceExhausted
	}
	switch e := err.(type) {
	case interface{ Unwrap() error }:
		return outermostCode(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			if code := outermostCode(inner); code != codes.OK {
				return code
			}
		}
	}
	return codes.OK
}
