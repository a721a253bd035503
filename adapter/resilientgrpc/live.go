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

	"github.com/holdfast/holdfast/pipeline"
)

// liveStream is the stream of one attempt.
type liveStream struct {
	grpc.ClientStream
	ctx    context.Context
	cancel context.CancelFunc
	// finished is done once gRPC has finished the stream. Its cause is the status, or io.EOF.
	finished context.Context
	drained  atomic.Bool // RecvMsg has returned an error

	// The attempt sends the request once it is known. It waits for the headers and then
	// for the first message, to learn whether it failed. Each may outlast the attempt.
	sending *task
	sendErr error
	heading *task
	ended   error // the status, or io.EOF, of a stream that had no headers
	reading *task
	first   any
	err     error
}

// send makes one attempt at a streaming call.
func (s *stream) send(ctx context.Context, a *attempt) error {
	l, err := pipeline.Outlive(ctx, func(ctx context.Context, release context.CancelFunc) (*liveStream, error) {
		finished, finish := context.WithCancelCause(context.Background())
		cs, err := s.open(ctx, grpc.OnFinish(func(err error) { finish(cmp.Or(err, io.EOF)) }))
		return &liveStream{ClientStream: cs, ctx: ctx, cancel: release, finished: finished}, err
	})
	if err != nil {
		// The stream's context has the caller's deadline, so gRPC cannot know.
		if errors.Is(ctx.Err(), context.DeadlineExceeded) && contextError(ctx, err) != nil {
			return status.FromContextError(ctx.Err()).Err()
		}
		return err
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
		if err := s.awaitFirst(ctx, l); err != nil {
			l.release()
			a.record(l)
			return err
		}
	}
	a.value, a.release = l, l.release
	return nil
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
	l.ended = err
}

// RecvMsg reports a failure to send the request in place of the cancellation that followed it.
func (l *liveStream) RecvMsg(m any) error {
	err := l.ClientStream.RecvMsg(m)
	if err != nil {
		l.drained.Store(true)
	}
	if l.sending == nil || status.Code(err) != codes.Canceled {
		return err
	}
	l.cancel()
	l.sending.wait()
	return cmp.Or(l.sendErr, err)
}

// awaitFirst keeps the attempt open until its first message, so that a failure
// before then can be retried. A stream that outlasts the attempt's deadline, or
// whose headers the caller wants, succeeds as it is: a quiet watch cannot be told
// from a stalled server.
func (s *stream) awaitFirst(ctx context.Context, l *liveStream) error {
	select {
	case <-l.heading.done:
	case <-ctx.Done():
		return s.interruption(ctx)
	}
	if l.heading.wait(); l.ended != nil {
		return withoutEOF(l.ended)
	}
	select {
	case <-s.wantReply:
	case <-s.wantHeader:
		return nil
	case <-l.Context().Done(): // the connection was closed; RecvMsg has the status
		return status.FromContextError(s.ctx.Err()).Err()
	case <-ctx.Done():
		return s.interruption(ctx)
	}
	if !isPointer(s.reply) {
		return nil
	}
	l.reading, l.first = newTask(), s.call.replyFor(s.reply)
	l.reading.start(func() { l.err = l.RecvMsg(l.first) })
	select {
	case <-l.reading.done:
		l.reading.wait()
		return withoutEOF(l.err)
	case <-s.wantHeader:
		return nil
	case <-ctx.Done():
		return s.interruption(ctx)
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
		if l.heading.wait(); l.ended != nil {
			return l.ended
		}
	}
	if !first || l.reading == nil {
		return l.RecvMsg(m)
	}
	if l.reading.wait(); l.err != nil {
		return l.err
	}
	return setReply(m, l.first)
}

// release ends the stream, and waits until none of its tasks uses it.
func (l *liveStream) release() {
	l.cancel()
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
