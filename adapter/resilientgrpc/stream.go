package resilientgrpc

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/pipeline"
)

// stream is the caller's view of a streaming call, over all its attempts.
type stream struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	call   *call
	desc   *grpc.StreamDesc
	open   opener
	limits streamLimits

	// A call that replays runs in the background from the caller's first use of it,
	// since a server may act on the request before the caller receives.
	execution  *task
	started    atomic.Bool
	latest     atomic.Pointer[liveStream] // the first to be stored closes opened
	opened     chan struct{}
	sendClosed atomic.Bool
	requests   []any // none or one, set before requested is closed
	requested  chan struct{}
	reply      any // given to the first RecvMsg, which then closes wantReply
	wantReply  chan struct{}
	wantHeader chan struct{}
	askHeader  sync.Once
	answered   signal // An attempt has got a message, or a status that is not transient.

	// Set by run.
	attempt *attempt
	live    *liveStream
	err     error

	received  bool // RecvMsg has been called
	idle      idleTimer
	finishing sync.Once
	status    error // what finished the call
}

// opener opens the stream of an attempt, with one more option than the caller gave.
type opener func(context.Context, grpc.CallOption) (grpc.ClientStream, error)

func newStream(ctx context.Context, c *call, desc *grpc.StreamDesc, limits streamLimits, open opener) *stream {
	s := &stream{call: c, desc: desc, limits: limits, open: open}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	if s.replays() {
		s.execution = newTask()
		s.opened, s.requested = make(chan struct{}), make(chan struct{})
		s.wantReply, s.wantHeader = make(chan struct{}), make(chan struct{})
	}
	return s
}

func (s *stream) replays() bool { return s.desc.ServerStreams && !s.desc.ClientStreams }

// run executes the pipeline, and leaves either a live stream or an error.
func (s *stream) run() {
	defer func() {
		if s.attempt == nil { // a panic
			s.cancel(nil)
		}
	}()
	var value any
	s.attempt, value, s.err = s.call.execute(s.ctx, s.send)
	live, _ := value.(*liveStream)
	switch last := s.call.last; {
	case s.err != nil:
	case live != nil:
		s.live = live
		context.AfterFunc(live.finished, s.finishIfExpired)
	case last != nil && last.err != nil: // a fallback meant for unary calls
		s.attempt, s.err = last, withStatus(last.err)
	default:
		s.err = status.Errorf(codes.Internal, "resilientgrpc: the pipeline returned a %T for a stream", value)
	}
}

// start starts the execution of a call that replays, unless it has started.
func (s *stream) start() {
	if !s.started.Swap(true) {
		s.execution.start(s.run)
	}
}

// request gives the attempts what to send, and reports whether it was the first to do so.
func (s *stream) request(requests ...any) bool {
	if s.sendClosed.Swap(true) {
		return false
	}
	s.requests = requests
	close(s.requested)
	s.start()
	return true
}

// await waits for the execution, and returns its error.
func (s *stream) await() error {
	if s.replays() {
		s.start()
		s.execution.wait()
	}
	return s.err
}

// settled reports whether the fields that run sets can be read.
func (s *stream) settled() bool {
	if !s.replays() {
		return true
	}
	select {
	case <-s.execution.done:
		return s.attempt != nil
	default:
		return false
	}
}

func (s *stream) SendMsg(m any) error {
	var err error
	if !s.replays() {
		err = s.live.SendMsg(m)
		if err == nil {
			s.idle.restart(s.limits.idle) // A server may be silent until it has heard enough.
		}
	} else if first := s.request(snapshot(m)); !first {
		err = status.Error(codes.Internal, "resilientgrpc: a server-streaming call takes one request, before CloseSend")
	}
	if withoutEOF(err) != nil {
		s.finish(err) // As in gRPC, the caller need not receive after this.
	}
	return err
}

func (s *stream) CloseSend() error {
	if s.replays() {
		s.request()
		return nil
	}
	return s.live.CloseSend()
}

func (s *stream) RecvMsg(m any) error {
	first := !s.received
	s.received = true
	if first && s.replays() {
		s.reply = m
		close(s.wantReply)
	}
	if err := s.await(); err != nil {
		s.finish(err)
		return err
	}
	err := s.receive(m, first)
	if err != nil || !s.desc.ServerStreams {
		s.finish(err)
	}
	if status.Code(err) == codes.Canceled && withoutEOF(s.status) != nil {
		return s.status // An earlier finish cancelled the stream, and knows why.
	}
	return err
}

// receive reads a message within the idle timeout. The first of a call that replays has its own timer.
func (s *stream) receive(m any, first bool) error {
	if s.limits.idle > 0 && (!first || !s.replays()) {
		stop := s.idle.start(s.live.clock, s.limits.idle, func() { s.finish(s.limits.idleError()) })
		defer stop()
	}
	return s.live.receive(m, first)
}

// Header commits the call to the first attempt that has headers.
func (s *stream) Header() (metadata.MD, error) {
	if s.replays() {
		s.askHeader.Do(func() { close(s.wantHeader) })
	}
	if err := s.await(); err != nil {
		s.finish(err)
		return s.attempt.header, nil // as in gRPC, the status comes from RecvMsg
	}
	header, err := s.live.Header()
	if ended := context.Cause(s.live.finished); header == nil && ended != nil {
		s.finish(cmp.Or(s.live.firstTimer.expired(), ended))
	}
	return header, err
}

func (s *stream) Trailer() metadata.MD {
	switch {
	case !s.settled():
		return nil
	case s.live == nil:
		return s.attempt.trailer
	}
	return s.live.Trailer()
}

// Context waits until an attempt has opened, as gRPC does before it returns a stream.
func (s *stream) Context() context.Context {
	if s.replays() {
		s.start()
		select {
		case <-s.opened:
		case <-s.execution.done:
		}
	}
	if s.settled() && s.live != nil {
		return s.live.Context()
	}
	if l := s.latest.Load(); l != nil {
		return pipeline.Detach(l.Context(), s.ctx) // It has the peer, and the codec that a PreparedMsg needs.
	}
	return s.ctx
}
