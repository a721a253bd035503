package resilientgrpc_test

import (
	"cmp"
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
)

type streamRequest = pb.StreamingOutputCallRequest

var (
	serverStreaming = &grpc.StreamDesc{StreamName: "server streaming", ServerStreams: true}
	bidirectional   = &grpc.StreamDesc{StreamName: "bidirectional", ServerStreams: true, ClientStreams: true}
)

// observed is a stream, and what its call options received.
type observed struct {
	grpc.ClientStream
	conn            *grpc.ClientConn
	header, trailer metadata.MD
	peer            peer.Peer
	finished        chan error
}

// finishedWith checks that OnFinish has run once, with code.
func (o *observed) finishedWith(t *testing.T, code codes.Code) {
	synctest.Wait()
	require.Len(t, o.finished, 1)
	assert.Equal(t, code, status.Code(<-o.finished))
}

// likePlain runs test on plain gRPC and through the interceptors, so that gRPC itself vouches
// for what it expects. The stream has a deadline of 5 seconds, and handle serves it.
func likePlain(t *testing.T, desc *grpc.StreamDesc, handle func(grpc.ServerStream) error, test func(*testing.T, *observed), opts ...grpc.DialOption) {
	for name, wrap := range map[string]func(...grpc.DialOption) []grpc.DialOption{
		"plain": func(opts ...grpc.DialOption) []grpc.DialOption { return opts },
		"resilient": func(opts ...grpc.DialOption) []grpc.DialOption {
			return interceptors(t, resilientgrpc.Options{}).DialOptions(opts...)
		},
	} {
		bubble(t, desc.StreamName+" "+name, func(t *testing.T) {
			l := bufconn.Listen(1 << 16)
			serve(t, l, new(service), grpc.UnknownServiceHandler(func(_ any, ss grpc.ServerStream) error { return handle(ss) }))
			cc, err := grpc.NewClient("passthrough:///memory", wrap(append([]grpc.DialOption{
				grpc.WithTransportCredentials(insecure.NewCredentials()),
				grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) }),
			}, opts...)...)...)
			require.NoError(t, err)
			defer func() { _ = cc.Close() }()
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			o := &observed{conn: cc, finished: make(chan error, 2)}
			o.ClientStream, err = cc.NewStream(ctx, desc, "/test.Service/Method",
				grpc.Header(&o.header), grpc.Trailer(&o.trailer), grpc.Peer(&o.peer), grpc.OnFinish(func(err error) { o.finished <- err }))
			require.NoError(t, err)
			test(t, o)
		})
	}
}

// stalling sends headers and some messages, and then nothing for a minute.
func stalling(messages int) func(grpc.ServerStream) error {
	return func(ss grpc.ServerStream) error {
		err := ss.SendHeader(metadata.Pairs("k", "v"))
		for range messages {
			err = cmp.Or(err, ss.SendMsg(new(chunk)))
		}
		time.Sleep(time.Minute)
		return err
	}
}

// eachStage runs test on streams that have delivered no message, and one.
func eachStage(t *testing.T, test func(*testing.T, *observed), opts ...grpc.DialOption) {
	for _, desc := range []*grpc.StreamDesc{serverStreaming, bidirectional} {
		for messages := range 2 {
			likePlain(t, desc, stalling(messages), func(t *testing.T, o *observed) {
				require.NoError(t, o.SendMsg(new(streamRequest)))
				for range messages {
					require.NoError(t, o.RecvMsg(new(chunk)))
				}
				synctest.Wait()
				test(t, o)
			}, opts...)
		}
	}
}

func TestStreamHasItsHeaderAndPeerAfterADeadline(t *testing.T) {
	for name, pause := range map[string]time.Duration{"during Recv": 0, "before Recv": 6 * time.Second} {
		t.Run(name, func(t *testing.T) {
			eachStage(t, func(t *testing.T, o *observed) {
				time.Sleep(pause)
				assert.Equal(t, codes.DeadlineExceeded, status.Code(o.RecvMsg(new(chunk))))
				assert.Equal(t, []string{"v"}, o.header["k"])
				assert.NotNil(t, o.peer.Addr)
				header, _ := o.Header()
				assert.Equal(t, o.header, header)
				_, hasPeer := peer.FromContext(o.Context())
				assert.True(t, hasPeer)
				o.finishedWith(t, codes.DeadlineExceeded)
			})
		})
	}
}

func TestUnreadStreamFinishes(t *testing.T) {
	t.Run("when its connection is closed", func(t *testing.T) {
		eachStage(t, func(t *testing.T, o *observed) {
			require.NoError(t, o.conn.Close())
			o.finishedWith(t, codes.Canceled)
			assert.Equal(t, []string{"v"}, o.header["k"])
		})
	})
	t.Run("when its connection is closed before the request", func(t *testing.T) {
		likePlain(t, serverStreaming, stalling(0), func(t *testing.T, o *observed) {
			require.NoError(t, o.conn.Close())
			o.finishedWith(t, codes.Canceled)
		})
	})
	t.Run("at the timeout in its service config", func(t *testing.T) {
		eachStage(t, func(t *testing.T, o *observed) {
			time.Sleep(2 * time.Second)
			o.finishedWith(t, codes.DeadlineExceeded)
		}, grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "timeout": "1s"}]}`))
	})
	t.Run("when Header finds only a status", func(t *testing.T) {
		for _, desc := range []*grpc.StreamDesc{serverStreaming, bidirectional} {
			likePlain(t, desc, func(ss grpc.ServerStream) error {
				ss.SetTrailer(metadata.Pairs("k", "v"))
				return status.Error(codes.NotFound, "no")
			}, func(t *testing.T, o *observed) {
				header, err := o.Header()
				require.NoError(t, err)
				assert.Nil(t, header)
				assert.Equal(t, []string{"v"}, o.trailer["k"])
				o.finishedWith(t, codes.NotFound)
				assert.Equal(t, codes.NotFound, status.Code(o.RecvMsg(new(chunk))))
			})
		}
	})
	t.Run("after a second request", func(t *testing.T) {
		likePlain(t, serverStreaming, stalling(0), func(t *testing.T, o *observed) {
			require.NoError(t, o.SendMsg(new(streamRequest)))
			assert.Equal(t, codes.Internal, status.Code(o.SendMsg(new(streamRequest))))
			o.finishedWith(t, codes.Internal)
		})
	})
}

func TestStreamHasHeadersBeforeItsRequest(t *testing.T) {
	likePlain(t, serverStreaming, stalling(0), func(t *testing.T, o *observed) {
		header, err := o.Header()
		require.NoError(t, err)
		assert.Equal(t, []string{"v"}, header["k"])
	})
}

func TestStreamSendsAPreparedMessage(t *testing.T) {
	echo := func(ss grpc.ServerStream) error {
		var m streamRequest
		if err := ss.RecvMsg(&m); err != nil {
			return err
		}
		return ss.SendMsg(&chunk{Payload: m.GetPayload()})
	}
	for _, desc := range []*grpc.StreamDesc{serverStreaming, bidirectional} {
		likePlain(t, desc, echo, func(t *testing.T, o *observed) {
			var prepared grpc.PreparedMsg
			require.NoError(t, prepared.Encode(o, &streamRequest{Payload: &pb.Payload{Body: []byte("sent")}}))
			require.NoError(t, o.SendMsg(&prepared))
			require.NoError(t, prepared.Encode(o, new(streamRequest)), "the caller may use it again")
			var reply chunk
			require.NoError(t, o.RecvMsg(&reply))
			assert.Equal(t, "sent", string(reply.GetPayload().GetBody()))
			require.ErrorIs(t, o.RecvMsg(&reply), io.EOF)
			o.finishedWith(t, codes.OK)
		}, grpc.WithDefaultCallOptions(grpc.UseCompressor(gzip.Name)))
	}
}

func TestPreparedMessageIsSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := failing(errDown)
		cc := connection(t, "memory", s, interceptors(t, resilientgrpc.Options{Idempotent: always}))
		stream, err := cc.NewStream(t.Context(), serverStreaming, pb.TestService_StreamingOutputCall_FullMethodName)
		require.NoError(t, err)
		var prepared grpc.PreparedMsg
		require.NoError(t, prepared.Encode(stream, &streamRequest{Payload: &pb.Payload{Body: []byte("sent")}}))
		require.NoError(t, stream.SendMsg(&prepared))
		require.ErrorIs(t, stream.RecvMsg(new(chunk)), errDown)
		assert.Equal(t, 4, s.count())
	})
}

func TestRequestThatCannotBeSentEndsTheStreamWithItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := failing(nil)
		stream, err := connect(t, s, resilientgrpc.Options{}).
			StreamingOutputCall(t.Context(), &streamRequest{Payload: &pb.Payload{Body: []byte("too long")}}, grpc.MaxCallSendMsgSize(1))
		require.NoError(t, err)
		_, err = stream.Recv()
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
		assert.Zero(t, s.count())
	})
}
