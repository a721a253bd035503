package redislimiter_test

import (
	"context"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/limiter/redislimiter"
	"github.com/holdfast/holdfast/telemetry"
)

// patient is a wait that only a broken test uses up.
const patient = 30 * time.Second

// server is a redis-server on loopback, for one test.
type server struct {
	t    *testing.T
	addr string
	port string
	args []string
	cmd  *exec.Cmd
}

// givenPorts keeps parallel tests off the port of a server that is down.
var givenPorts sync.Map

func freePort(t *testing.T) string {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, l.Close()) }()
	_, port, err := net.SplitHostPort(l.Addr().String())
	require.NoError(t, err)
	if _, given := givenPorts.LoadOrStore(port, true); given {
		return freePort(t)
	}
	return port
}

func startServer(t *testing.T, args ...string) *server {
	t.Helper()
	return startWith(t, func(port string) []string { return append([]string{"--port", port}, args...) })
}

// startWith starts a server whose arguments make it listen on the given port.
func startWith(t *testing.T, args func(port string) []string) *server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		if os.Getenv("HOLDFAST_REQUIRE_SERVERS") != "" {
			t.Fatal("HOLDFAST_REQUIRE_SERVERS is set:", err)
		}
		t.Skip("redis-server is not on PATH")
	}
	port := freePort(t)
	s := &server{t: t, addr: "127.0.0.1:" + port, port: port}
	s.args = append(args(port), "--bind", "127.0.0.1", "--dir", t.TempDir(), "--save", "", "--repl-diskless-sync-delay", "0")
	t.Cleanup(s.kill)
	s.start()
	return s
}

func (s *server) start() {
	s.cmd = exec.CommandContext(s.t.Context(), "redis-server", s.args...)
	require.NoError(s.t, s.cmd.Start())
	require.Eventually(s.t, func() bool {
		conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", s.addr)
		return err == nil && conn.Close() == nil
	}, patient, 5*time.Millisecond)
}

func (s *server) kill() {
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	}
}

func (s *server) client() *redis.Client {
	return closing(s.t, redis.NewClient(&redis.Options{Addr: s.addr, ReadTimeout: patient}))
}

func closing[C redis.UniversalClient](t *testing.T, c C) C {
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// hourly is a limit so slow that a test sees no refill, with no fallback to hide a fault.
func hourly(c redis.UniversalClient, limit int) redislimiter.Options {
	o := redislimiter.Defaults()
	o.Client, o.Name, o.Limit, o.Period = c, "api", limit, time.Hour
	o.Timeout, o.Fallback, o.Key = patient, redislimiter.Reject, tenantOf
	return o
}

var tenant = pipeline.NewKey[string]("tenant")

// tenantOf has a default, so that a test can settle or pause with its own context.
func tenantOf(ctx context.Context) string {
	if name, ok := tenant.Get(ctx); ok {
		return name
	}
	return "anyone"
}

// rig is a limiter in a pipeline that records its outages and pauses.
type rig struct {
	*redislimiter.Limiter
	p      *pipeline.Pipeline[any]
	mu     sync.Mutex
	events []telemetry.Event
}

func newRig(o redislimiter.Options, po ...pipeline.Options) *rig {
	r := &rig{Limiter: redislimiter.New(o)}
	opts := append(po, pipeline.Options{})[0]
	opts.Listeners = append(opts.Listeners, r)
	r.p = pipeline.Must(pipeline.New(opts, limiter.New(limiter.Options[any]{Limiter: r.Limiter})))
	return r
}

func (r *rig) Handle(_ context.Context, e telemetry.Event) {
	if e.Name == redislimiter.OnRedisUnavailable || e.Name == redislimiter.OnRedisRecovered || e.Name == limiter.OnLimiterPaused {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, e)
	}
}

func (r *rig) names() (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.events {
		names = append(names, e.Name)
	}
	return names
}

var (
	down      = []string{redislimiter.OnRedisUnavailable}
	downAndUp = []string{redislimiter.OnRedisUnavailable, redislimiter.OnRedisRecovered}
)

func (r *rig) call(ctx context.Context) error {
	return pipeline.Run(ctx, r.p, func(context.Context) error { return nil })
}

func (r *rig) admitted(ctx context.Context, calls int) (n int) {
	for range calls {
		if r.call(ctx) == nil {
			n++
		}
	}
	return n
}

func (r *rig) gauge(name string) int64 {
	gauges := r.Gauges()
	return gauges[slices.IndexFunc(gauges, func(g telemetry.Gauge) bool { return g.Name == name })].Value
}

func (r *rig) isDown() bool { return r.gauge(redislimiter.GaugeUnavailable) == 1 }

// refusal requires that Redis refused the call, and returns the hint.
func refusal(t *testing.T, err error) time.Duration {
	t.Helper()
	require.ErrorIs(t, err, limiter.ErrRateLimited)
	require.NotErrorIs(t, err, redislimiter.ErrUnavailable)
	d, ok := outcome.RetryAfter(err)
	require.True(t, ok)
	return d
}
