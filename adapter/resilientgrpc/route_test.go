package resilientgrpc_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// routeLog is a listener that keeps the operation key of each route.
type routeLog struct {
	mu   sync.Mutex
	keys map[string]string
}

func newRouteLog() *routeLog { return &routeLog{keys: map[string]string{}} }

func (l *routeLog) Handle(ctx context.Context, e telemetry.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keys[pipeline.Route(ctx)] = e.OperationKey
}

func TestTheMethodIsTheRouteButNotThatOfTheHandlersCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := newRouteLog(), newRouteLog()
		shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{Listeners: []telemetry.Listener{server}})
		require.NoError(t, err)
		s := handling(func(ctx context.Context, _ int32) error {
			assert.Empty(t, pipeline.Route(ctx))
			return nil
		})
		c := connect(t, s, resilientgrpc.Options{Listeners: []telemetry.Listener{client}}, shed.ServerOptions()...)
		_, err = c.UnaryCall(t.Context(), &request{})
		require.NoError(t, err)
		_, err = download(t.Context(), c)
		require.NoError(t, err)
		synctest.Wait()
		const unary, stream = "/grpc.testing.TestService/UnaryCall", "/grpc.testing.TestService/StreamingOutputCall"
		assert.Equal(t, map[string]string{unary: unary, stream: stream}, server.keys)
		assert.Equal(t, server.keys, client.keys)
	})
}

func TestInventedMethodsMakeFewRoutesAndNoLabelOfAServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := newRouteLog(), newRouteLog()
		shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{Listeners: []telemetry.Listener{server}})
		require.NoError(t, err)
		proxy := grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return status.Error(codes.Unimplemented, "no") })
		cc := connection(t, "memory", failing(nil), interceptors(t, resilientgrpc.Options{Listeners: []telemetry.Listener{client}}), shed.ServerOptions(proxy)...)
		for n := range 500 {
			err := cc.Invoke(t.Context(), fmt.Sprintf("/shop.Users/Get%c%c", 'a'+n%26, 'a'+n/26), &request{}, &response{})
			require.Equal(t, codes.Unimplemented, status.Code(err))
		}
		synctest.Wait()
		assert.Less(t, len(server.keys), 20)
		assert.Less(t, len(client.keys), 20)
		assert.Subset(t, client.keys, map[string]string{"/shop.Users/*": ""})
		for route, key := range server.keys {
			assert.Empty(t, key, route)
		}
	})
}
