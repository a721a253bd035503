package main

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
)

// refuser fails every call: with Unavailable for the service "down", else NotFound.
type refuser struct {
	health.UnimplementedHealthServer
	calls atomic.Int64
}

func (s *refuser) Check(_ context.Context, req *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	s.calls.Add(1)
	if req.GetService() == "down" {
		return nil, status.Error(codes.Unavailable, "down")
	}
	return nil, status.Error(codes.NotFound, "unknown")
}

func TestOnePipelineServesBothAdaptersWithSharedState(t *testing.T) {
	ctx := t.Context()
	r, err := registry.New(pipeline.Options{})
	require.NoError(t, err)
	require.NoError(t, r.Load(ctx, []byte(`
version: 1
pipelines:
  backend:
    - retry: {max_retry_attempts: 2, delay: 1ms}
    - breaker: {consecutive_failures: 3, break_duration: 1h}
`)))

	web := httptest.NewServer(flaky())
	defer web.Close()
	client, err := newClient(r)
	require.NoError(t, err)

	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, service := grpc.NewServer(), new(refuser)
	health.RegisterHealthServer(server, service)
	go func() { _ = server.Serve(socket) }()
	defer server.Stop()
	p, err := registry.Get(r, "backend", resilientgrpc.Handling())
	require.NoError(t, err)
	interceptors, err := resilientgrpc.NewClientInterceptors(resilientgrpc.Options{Pipeline: p})
	require.NoError(t, err)
	conn, err := grpc.NewClient(socket.Addr().String(), interceptors.DialOptions(grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	defer func() { assert.NoError(t, conn.Close()) }()
	check := func(name string) codes.Code {
		_, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: name})
		return status.Code(err)
	}

	for range 5 {
		assert.Equal(t, codes.NotFound, check("other"))
	}
	assert.EqualValues(t, 5, service.calls.Load(), "NotFound is neither retried nor a failure")

	code, body, err := fetch(ctx, client, web.URL)
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, code)
	assert.Equal(t, "backend call 3\n", body, "a 503 is retried")

	assert.Equal(t, codes.Unavailable, check("down"))
	assert.EqualValues(t, 8, service.calls.Load(), "Unavailable is retried")
	_, err = health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: "other"})
	require.ErrorIs(t, err, outcome.ErrRejected, "its circuit is open")
	_, _, err = fetch(ctx, client, web.URL)
	assert.NoError(t, err, "the HTTP host has a circuit of its own")
}
