package resilientgrpc_test

import (
	"cmp"
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/timeout"
)

func TestStreamRestartsOnlyBeforeItsFirstMessage(t *testing.T) {
	for name, tc := range map[string]struct {
		first func(sender) error
		body  string
		err   error
		calls int
	}{
		"fails at once":        {func(sender) error { return errDown }, "xxx", nil, 2},
		"fails after headers":  {func(ss sender) error { return cmp.Or(ss.SendHeader(nil), errDown) }, "xxx", nil, 2},
		"fails after messages": {func(ss sender) error { return cmp.Or(send(ss, 2, 0), errDown) }, "xx", errDown, 1},
		"is empty":             {func(sender) error { return nil }, "", nil, 1},
		"has only headers":     {func(ss sender) error { return ss.SendHeader(nil) }, "", nil, 1},
		"outlasts the timeout": {func(ss sender) error { return send(ss, 10, 500*time.Millisecond) }, "xxxxxxxxxx", nil, 1},
		"is quiet for long":    {func(ss sender) error { return cmp.Or(ss.SendHeader(nil), send(ss, 1, time.Hour)) }, "x", nil, 1},
	} {
		for _, idempotent := range []func(string) bool{nil, always} {
			if tc.calls > 1 && idempotent == nil {
				continue // See TestWriteIsRepeatedOnlyIfTheServerAsks.
			}
			bubble(t, name, func(t *testing.T) {
				s := &service{stream: func(ss sender, n int32) error {
					ss.SetTrailer(metadata.Pairs("n", strconv.Itoa(int(n))))
					if n == 1 {
						return tc.first(ss)
					}
					return send(ss, 3, 0)
				}}
				var trailer metadata.MD
				var finished []error
				body, err := download(t.Context(), connect(t, s, oneSecondAttempts(idempotent)),
					grpc.Trailer(&trailer), grpc.OnFinish(func(err error) { finished = append(finished, err) }))
				require.ErrorIs(t, err, tc.err)
				assert.Equal(t, tc.body, body)
				assert.Equal(t, tc.calls, s.count())
				assert.Equal(t, []string{strconv.Itoa(tc.calls)}, trailer["n"])
				assert.Equal(t, []error{err}, finished)
			})
		}
	}
}

func TestQuietStreamIsNeverCutOff(t *testing.T) {
	for name, opts := range map[string]func() resilientgrpc.Options{
		"zero options": func() resilientgrpc.Options { return resilientgrpc.Options{} },
		"idempotent":   func() resilientgrpc.Options { return oneSecondAttempts(always) },
		"hedged": func() resilientgrpc.Options {
			return own(always, timeout.New(timeout.Options[any]{Timeout: time.Second}), hedgeAtOnce())
		},
	} {
		for ending, tc := range map[string]struct {
			body string
			err  error
		}{"messages": {"xx", nil}, "nothing": {"", nil}, "a failure": {"", errDown}} {
			bubble(t, name+" then "+ending, func(t *testing.T) {
				s := &service{stream: func(ss sender, _ int32) error {
					time.Sleep(time.Hour)
					ss.SetTrailer(metadata.Pairs("k", "v"))
					return cmp.Or(send(ss, len(tc.body), 0), tc.err)
				}}
				var trailer metadata.MD
				body, err := download(t.Context(), connect(t, s, opts()), grpc.Trailer(&trailer))
				require.ErrorIs(t, err, tc.err)
				assert.Equal(t, tc.body, body)
				assert.Equal(t, []string{"v"}, trailer["k"])
				assert.True(t, name == "hedged" || s.count() == 1)
			})
		}
	}
}

func TestQuietStreamEndsAtTheCallersDeadline(t *testing.T) {
	for _, limit := range []time.Duration{time.Second, time.Minute} {
		bubble(t, limit.String(), func(t *testing.T) {
			s := &service{stream: func(ss sender, _ int32) error { <-ss.Context().Done(); return ss.Context().Err() }}
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			start := time.Now()
			stream, err := connect(t, s, resilientgrpc.Options{}).StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{})
			require.NoError(t, err)
			header, _ := stream.Header()
			assert.Nil(t, header)
			_, err = stream.Recv()
			assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
			assert.Equal(t, limit, time.Since(start))
		})
	}
}

func TestStreamKeepsItsRequestFromLaterChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{stream: func(ss sender, _ int32) error { return send(ss, 1, 0) }}
		c := connect(t, s, own(nil, pipeline.StrategyFunc[any](func(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
			time.Sleep(time.Second)
			return next.Call(ctx)
		})))
		req := new(pb.StreamingOutputCallRequest)
		stream, err := c.StreamingOutputCall(t.Context(), req, grpc.MaxCallSendMsgSize(1))
		require.NoError(t, err)
		req.Payload = &pb.Payload{Body: []byte("too long")}
		_, err = stream.Recv()
		require.NoError(t, err)
	})
}

func TestClosingTheConnectionEndsAnUnreadStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{stream: func(ss sender, _ int32) error { err := ss.SendHeader(nil); <-ss.Context().Done(); return err }}
		l := oneAtATime()
		cc := connection(t, "memory", s, interceptors(t, own(nil, limiter.New(limiter.Options[any]{Limiter: l}))))
		_, err := pb.NewTestServiceClient(cc).StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{})
		require.NoError(t, err)
		synctest.Wait()
		require.NoError(t, cc.Close())
		synctest.Wait()
		_, err = l.Acquire(pipeline.From(t.Context()))
		require.NoError(t, err)
	})
}

func TestHedgedStreamDeliversOneAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{stream: func(ss sender, _ int32) error { return cmp.Or(ss.SendHeader(nil), send(ss, 3, time.Second)) }}
		body, err := download(t.Context(), connect(t, s, own(always, hedgeAtOnce())))
		require.NoError(t, err)
		assert.Equal(t, "xxx", body)
		assert.Equal(t, 3, s.count())
	})
}

func TestAbandonedStreamLeavesNothing(t *testing.T) {
	for _, stage := range []string{"opened", "headers read", "message read"} {
		bubble(t, stage, func(t *testing.T) {
			s := &service{stream: func(ss sender, _ int32) error {
				err := cmp.Or(ss.SendHeader(metadata.Pairs("k", "v")), send(ss, 1, 0))
				<-ss.Context().Done()
				return err
			}}
			l := oneAtATime()
			ctx, cancel := context.WithCancel(t.Context())
			finished := make(chan error, 2)
			stream, err := connect(t, s, own(nil, limiter.New(limiter.Options[any]{Limiter: l}))).
				StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{}, grpc.OnFinish(func(err error) { finished <- err }))
			require.NoError(t, err)
			synctest.Wait()
			require.Equal(t, 1, s.count(), "the call starts before Recv")
			switch stage {
			case "headers read":
				header, _ := stream.Header()
				assert.Equal(t, []string{"v"}, header["k"])
			case "message read":
				_, err := stream.Recv()
				require.NoError(t, err)
			}
			cancel()
			synctest.Wait()
			require.Len(t, finished, 1)
			assert.Equal(t, codes.Canceled, status.Code(<-finished))
			_, err = l.Acquire(pipeline.From(t.Context()))
			require.NoError(t, err)
		})
	}
}

func TestBidiStreamSendsAndReceivesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(service)
		stream, err := connect(t, s, oneSecondAttempts(always)).FullDuplexCall(t.Context())
		require.NoError(t, err)
		go func() {
			for i := range byte(50) {
				time.Sleep(time.Second)
				assert.NoError(t, stream.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: []byte{i}}}))
			}
			assert.NoError(t, stream.CloseSend())
		}()
		for i := range byte(50) {
			m, err := stream.Recv()
			require.NoError(t, err)
			require.Equal(t, []byte{i}, m.GetPayload().GetBody())
		}
		_, err = stream.Recv()
		require.ErrorIs(t, err, errDown)
		assert.Equal(t, 1, s.count())
	})
}

func TestPanicInAStreamsPipelineReachesRecv(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := connect(t, failing(nil), own(nil, pipeline.StrategyFunc[any](func(pipeline.Context, pipeline.Next[any]) outcome.Outcome[any] { panic("boom") })))
		assert.PanicsWithValue(t, "boom", func() { _, _ = download(t.Context(), c) })
	})
}

func TestFailedSendFinishesTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var finished []error
		stream, err := connect(t, new(service), resilientgrpc.Options{}).FullDuplexCall(t.Context(),
			grpc.MaxCallSendMsgSize(1), grpc.OnFinish(func(err error) { finished = append(finished, err) }))
		require.NoError(t, err)
		err = stream.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: []byte("too long")}})
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
		assert.Equal(t, []error{err}, finished)
	})
}
