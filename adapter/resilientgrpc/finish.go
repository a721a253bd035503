package resilientgrpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/outcome"
)

// watch finishes the call when its context is done or cc is closed, as gRPC does
// for a caller who never receives the status. It returns once the call has finished.
func (s *stream) watch(cc *grpc.ClientConn) {
	if cc != nil && awaitClose(s.ctx, cc) {
		s.finish(grpc.ErrClientConnClosing) //nolint:staticcheck // gRPC itself gives OnFinish this error.
		return
	}
	<-s.ctx.Done()
	s.finish(status.FromContextError(s.ctx.Err()).Err())
}

// awaitClose reports whether cc was closed before ctx was done.
func awaitClose(ctx context.Context, cc *grpc.ClientConn) bool {
	for state := cc.GetState(); state != connectivity.Shutdown; state = cc.GetState() {
		if !cc.WaitForStateChange(ctx, state) {
			return false
		}
	}
	return true
}

// finishIfExpired finishes a call that gRPC ended at a deadline which the caller's
// context does not have, such as a timeout in the service config. A status from the
// server has a trailer, and is left for RecvMsg.
func (s *stream) finishIfExpired() {
	err := context.Cause(s.live.finished)
	if status.Code(err) == codes.DeadlineExceeded && len(s.live.Trailer()) == 0 {
		s.finish(err)
	}
}

// finish ends the call with err, unless it has ended. Either way, the caller's
// variables are set when it returns.
func (s *stream) finish(err error) {
	first := false
	s.finishing.Do(func() {
		first, s.status = true, err
		s.cancel(withoutEOF(err))
		if s.replays() {
			s.start() // If it had not started, this only records the cancellation.
			<-s.execution.done
		}
		if s.live != nil {
			s.live.releaseWith(endOf(err))
			s.attempt.record(s.live)
		}
		s.call.setOutputs(s.attempt)
	})
	if first {
		s.call.onFinish(withoutEOF(err))
	}
}

// endOf returns the error of a stream's lease, which states its kind, given what finished the stream.
func endOf(err error) error {
	switch status.Code(err) {
	case codes.Canceled:
		return context.Canceled
	case codes.DeadlineExceeded:
		err = &attemptError{err: err, ctxErr: context.DeadlineExceeded}
	}
	return outcome.Mark(withoutEOF(err), kindOf(err))
}
