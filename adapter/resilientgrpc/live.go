package resilientgrpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/pipeline"
)

// liveStream is the stream of one attempt.
type liveStream struct {
	grpc.ClientStream
	ctx    context.Context
	cancel context.CancelFunc
	clock  clock.Clock
	lease  pipeline.Lease
	// finished is done once gRPC has finished the stream. Its cause is the status, or io.EOF.
	finished context.Context
	drained  atomic.Bool // RecvMsg has returned an error
	answered atomic.Bool // RecvMsg has returned a message

	// The attempt sends the request once it is known. It waits for the headers and then
	// for the first message, to learn whether it failed. Each may outlast the attempt.
	sending *task
	sendErr error
	heading *task
	ended   error // the status, or io.EOF, of a stream that had no headers
	reading *task
	first   any
	err     error

	firstTimer *firstTimer
	overtaken  <-chan struct{} // closed when another attempt has an answer
}

// send makes one attempt at a streaming call.
func (s *stream) send(ctx context.Context, a *attempt) error {
	l, err := s.openAttempt(ctx)
	if err != nil {
		return s.failure(a, l, err)
	}
	a.opened = true
	defer func() {
		if a.release == nil { // a failure or a panic
			l.release()
		}
	}()
	if s.replays() {
		if s.latest.Swap(l) == nil {
			close(s.opened)
		}
		l.sending, l.heading = newTask(), newTask()
		l.sending.start(func() { s.sendRequest(l) })
		l.heading.start(l.readHeader)
		err := s.failure(a, l, s.awaitFirst(ctx, l))
		if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
			s.answered.raise()
		}
		if err != nil {
			l.release()
			a.record(l)
			return err
		}
	}
	a.value, a.release = l, l.release
	return nil
}

// openAttempt opens a stream that can outlive its attempt. If that fails, only the stream's
// timer may be used.
func (s *stream) openAttempt(ctx context.Context) (*liveStream, error) {
	finished, finish := context.WithCancelCause(context.Background())
	l := &liveStream{clock: pipeline.From(ctx).Clock(), finished: finished}
	l.lease.NoPermits = !s.limits.keepsPermits
	cs, err := pipeline.Outlive(ctx, func(ctx context.Context, release context.CancelFunc) (grpc.ClientStream, error) {
		l.ctx, l.cancel = ctx, release
		l.firstTimer = s.startFirstTimer(l)
		if l.firstTimer != nil {
			l.overtaken = s.answered.next()
		}
		return s.open(ctx, grpc.OnFinish(func(err error) { finish(cmp.Or(err, io.EOF)) }))
	})
	if err == nil {
		l.ClientStream = cs
		return l, nil
	}
	// The stream's context has the caller's deadline, so gRPC cannot know.
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && contextError(ctx, err) != nil {
		err = status.FromContextError(ctx.Err()).Err()
	}
	return l, cmp.Or(l.firstTimer.stop(), err)
}

// failure returns the error of an attempt: that of its timer if it has run out, or else err.
func (s *stream) failure(a *attempt, l *liveStream, err error) error {
	late := l.firstTimer.expired()
	a.final = late != nil && s.limits.firstMessage == 0 // An idle timeout ends the call.
	return cmp.Or(late, err)
}

// sendRequest waits for the caller's request, and sends it on l.
func (s *stream) sendRequest(l *liveStream) {
	sent := false
	defer func() {
		if !sent { // No answer will come.
			l.cancel()
		}
	}()
	select {
	case <-s.requested:
	case <-l.ctx.Done():
		return
	}
	for _, m := range s.requests {
		if err := l.SendMsg(m); err != nil && !errors.Is(err, io.EOF) { // after EOF, RecvMsg has the status
			l.sendErr = err
			return
		}
	}
	l.sendErr = l.CloseSend()
	sent = l.sendErr == nil
}

func (l *liveStream) readHeader() {
	header, err := l.ClientStream.Header()
	if err == nil && header == nil { // then there is no message, only a status
		err = l.RecvMsg(new(emptypb.Empty))
	}
	l.ended = cmp.Or(l.firstTimer.expired(), err)
	l.firstTimer.gotHeaders()
}

// RecvMsg reports a late first message, or a failure to send the request, in place of the
// cancellation that followed it.
func (l *liveStream) RecvMsg(m any) error {
	err := l.ClientStream.RecvMsg(m)
	if err != nil {
		l.drained.Store(true)
	} else if !l.answered.Swap(true) {
		l.lease.Begin(l.clock.Now())
	}
	if late := l.firstTimer.stop(); late != nil {
		return late
	}
	if l.sending == nil || status.Code(err) != codes.Canceled {
		return err
	}
	l.cancel()
	l.sending.wait()
	return cmp.Or(l.sendErr, err)
}

// awaitFirst keeps the attempt open until its first message, so that a failure
// before then can be retried. A stream whose headers the caller wants succeeds as it is.
// So does one that outlasts the attempt's deadline, unless its timer is running: without
// that, a quiet watch cannot be told from a stalled server.
func (s *stream) awaitFirst(ctx context.Context, l *liveStream) error {
	if done, err := s.awaitServer(ctx, l, l.heading, nil); !done {
		return err
	}
	l.heading.wait()
	if l.ended != nil {
		return withoutEOF(l.ended)
	}
	select {
	case <-s.wantReply:
	case <-s.wantHeader:
		return nil
	case <-l.Context().Done(): // the connection was closed; RecvMsg has the status
		return status.FromContextError(s.ctx.Err()).Err()
	case <-ctx.Done():
		if !l.firstTimer.running() || !closed(s.wantReply) {
			return s.interruption(ctx)
		}
	}
	if !isPointer(s.reply) {
		return nil
	}
	l.reading, l.first = newTask(), s.call.replyFor(s.reply)
	l.reading.start(func() { l.err = l.RecvMsg(l.first) })
	if done, err := s.awaitServer(ctx, l, l.reading, s.wantHeader); !done {
		return err
	}
	l.reading.wait()
	return withoutEOF(l.err)
}

// awaitServer waits for t, unless commit is closed first. If t is not done, err is the
// attempt's status.
func (s *stream) awaitServer(ctx context.Context, l *liveStream, t *task, commit <-chan struct{}) (done bool, err error) {
	select {
	case <-t.done:
		return true, nil
	case <-commit:
		return false, nil
	case <-ctx.Done():
	}
	if err := s.interruption(ctx); err != nil || !l.firstTimer.running() {
		return false, err
	}
	// The timer or the caller ends t. A hedge cannot, since ctx is already done.
	select {
	case <-t.done:
		return true, nil
	case <-commit:
		return false, nil
	case <-l.overtaken:
		return false, status.FromContextError(ctx.Err()).Err()
	}
}

// interruption returns the status of an open stream whose attempt is done, which
// is nil if only the pipeline's own deadline has passed.
func (s *stream) interruption(attempt context.Context) error {
	if s.ctx.Err() == nil && errors.Is(attempt.Err(), context.DeadlineExceeded) {
		return nil
	}
	return status.FromContextError(attempt.Err()).Err()
}

func withoutEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // a status may wrap an EOF
		return nil
	}
	return err
}

func (l *liveStream) Header() (metadata.MD, error) {
	if l.heading != nil {
		l.heading.wait()
	}
	return l.ClientStream.Header()
}

func (l *liveStream) receive(m any, first bool) error {
	if l.heading != nil {
		l.heading.wait()
		if l.ended != nil {
			return l.ended
		}
	}
	if !first || l.reading == nil {
		return l.RecvMsg(m)
	}
	l.reading.wait()
	if l.err != nil {
		return l.err
	}
	return setReply(m, l.first)
}

// release ends a stream that nobody wants.
func (l *liveStream) release() { l.releaseWith(context.Canceled) }

// releaseWith ends the stream, waits until none of its tasks uses it, and then ends its lease with err.
func (l *liveStream) releaseWith(err error) {
	defer l.lease.End(err)
	l.cancel()
	_ = l.firstTimer.stop()
	for _, t := range []*task{l.sending, l.heading, l.reading} {
		if t != nil {
			<-t.done
		}
	}
}

// record keeps the metadata of a stream that has been released.
func (a *attempt) record(l *liveStream) {
	a.header, _ = l.ClientStream.Header()
	if l.finished.Err() != nil || l.drained.Load() { // Until then gRPC may be writing the trailer.
		a.trailer = l.Trailer()
	}
	if p, ok := peer.FromContext(l.Context()); ok {
		a.peer = *p
	}
}
