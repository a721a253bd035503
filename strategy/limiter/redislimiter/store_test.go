package redislimiter_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter/redislimiter"
	"github.com/holdfast/holdfast/telemetry"
)

// Format 1 keeps the keys of the name "api" under apiPrefix. ApiKey is that of a call with no tenant.
const (
	apiPrefix = "holdfast:rate:v1:api:"
	apiKey    = apiPrefix + "anyone"
)

// buckets matches the keys of format 1.
const buckets = "holdfast:rate:v1:*"

// write stores a bucket in format 1, as it was age ago.
func write(t *testing.T, c *redis.Client, key, tokens string, age time.Duration) {
	t.Helper()
	now, err := c.Time(t.Context()).Result()
	require.NoError(t, err)
	require.NoError(t, c.Set(t.Context(), key, fmt.Sprint(tokens, " ", now.Add(-age).UnixMicro()), 0).Err())
}

func read(t *testing.T, c *redis.Client) (tokens float64, at int64) {
	t.Helper()
	_, err := fmt.Sscanf(c.Get(t.Context(), apiKey).Val(), "%g %d", &tokens, &at)
	require.NoError(t, err)
	return tokens, at
}

func tokensIn(t *testing.T, c *redis.Client) float64 {
	t.Helper()
	tokens, _ := read(t, c)
	return tokens
}

func TestLimitersOfOneNameShareABurstAtomically(t *testing.T) {
	s := startServer(t)
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for range 8 {
		r := newRig(hourly(s.client(), 20))
		wg.Go(func() { admitted.Add(int64(r.admitted(t.Context(), 20))) })
	}
	wg.Wait()
	assert.EqualValues(t, 20, admitted.Load())
	assert.InDelta(t, 3*time.Minute, refusal(t, newRig(hourly(s.client(), 20)).call(t.Context())), float64(patient))
}

func TestStateInFormat1IsRead(t *testing.T) {
	c := startServer(t).client()
	r := newRig(hourly(c, 10))
	for key, text := range map[string]string{
		"":                       apiPrefix,
		"anyone":                 apiKey,
		"a b:{c}":                apiPrefix + "a+b%3A%7Bc%7D",
		strings.Repeat("a", 128): apiPrefix + strings.Repeat("a", 128),
		strings.Repeat("a", 1e6): apiPrefix + "#cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0",
	} {
		write(t, c, text, "-1.5", 30*time.Minute)
		assert.Equal(t, 3, r.admitted(tenant.With(t.Context(), key), 10), text)
	}
	tokens, at := read(t, c)
	assert.InDelta(t, 0.5, tokens, 0.1)
	assert.WithinDuration(t, time.Now(), time.UnixMicro(at), patient)
}

func TestUnreadableStateIsReplaced(t *testing.T) {
	c := startServer(t).client()
	r := newRig(hourly(c, 2))
	require.NoError(t, c.LPush(t.Context(), apiKey, "x").Err())
	assert.Equal(t, 2, r.admitted(t.Context(), 5))
	for _, junk := range []string{"", "x", "nan 1", "-inf 1", "1 2 3"} {
		require.NoError(t, c.Set(t.Context(), apiKey, junk, 0).Err())
		assert.Equal(t, 2, r.admitted(t.Context(), 5), junk)
	}
}

func TestKeyExpiresOnceItsBucketIsFull(t *testing.T) {
	c := startServer(t).client()
	require.Equal(t, 3, newRig(hourly(c, 6)).admitted(t.Context(), 3))
	assert.InDelta(t, 30*time.Minute, c.PTTL(t.Context(), apiKey).Val(), float64(patient))
}

func TestOnlyTheServersClockRefills(t *testing.T) {
	fake := clockwork.NewFakeClock()
	r := newRig(hourly(startServer(t).client(), 1), pipeline.Options{Clock: fake})
	require.NoError(t, r.call(t.Context()))
	fake.Advance(48 * time.Hour)
	refusal(t, r.call(t.Context()))
}

func TestServerClockThatStepsBackNeitherFreezesNorRefills(t *testing.T) {
	c := startServer(t).client()
	r := newRig(hourly(c, 10))
	write(t, c, apiKey, "2", -24*time.Hour)
	assert.Equal(t, 2, r.admitted(t.Context(), 5))
	assert.InDelta(t, 6*time.Minute, refusal(t, r.call(t.Context())), float64(patient))
	_, at := read(t, c)
	assert.WithinDuration(t, time.Now(), time.UnixMicro(at), patient)
}

func TestTokensShorterThanAMicrosecondAreCounted(t *testing.T) {
	c := startServer(t).client()
	o := hourly(c, 7_000_000)
	o.Period, o.Burst = time.Second, 1<<31-1
	r := newRig(o)
	write(t, c, apiKey, "0.25", time.Second)
	before, from := read(t, c)
	require.Equal(t, 100, r.admitted(t.Context(), 100))
	after, to := read(t, c)
	assert.InDelta(t, before+7*float64(to-from)-100, after, 1e-3)
}

func TestExtremeLimitsWork(t *testing.T) {
	c := startServer(t).client()
	for i, x := range []struct {
		limit, burst int
		period       time.Duration
	}{{math.MaxInt, 0, 1}, {1, math.MaxInt, 24 * time.Hour}, {math.MaxInt, 1, 24 * time.Hour}} {
		o := hourly(c, x.limit)
		o.Name, o.Burst, o.Period, o.MaxQueue = fmt.Sprint(i), x.burst, x.period, math.MaxInt
		assert.Equal(t, 5, newRig(o).admitted(t.Context(), 5), x)
	}
}

func TestProcessesThatDisagreeShareOneBucket(t *testing.T) {
	c := startServer(t).client()
	high, low := newRig(hourly(c, 20)), newRig(hourly(c, 4))
	require.NoError(t, high.call(t.Context()))
	assert.Equal(t, 4, low.admitted(t.Context(), 10), "the lower burst caps the bucket")
	assert.Zero(t, high.admitted(t.Context(), 10), "the higher limit brings no new burst")

	write(t, c, apiKey, "0", 16*time.Minute)
	assert.Equal(t, 1, low.admitted(t.Context(), 10), "the lower limit is not shut out")
	write(t, c, apiKey, "0", 16*time.Minute)
	assert.Equal(t, 5, high.admitted(t.Context(), 10))
}

func TestConfigureKeepsSpentTokensAndIgnoresBadOptions(t *testing.T) {
	c := startServer(t).client()
	r := newRig(hourly(c, 1))
	require.NoError(t, r.call(t.Context()))
	require.NoError(t, r.Configure(hourly(c, 10)))
	require.ErrorContains(t, r.Configure(hourly(c, 0)), "Limit is 0")
	assert.InDelta(t, 6*time.Minute, refusal(t, r.call(t.Context())), float64(patient))
	assert.Equal(t, `redis rate "api" 10 per 1h0m0s, burst 10, queue 0, fallback reject`, r.String())
}

func TestNamesAndKeysStayText(t *testing.T) {
	c := startServer(t).client()
	long := strings.Repeat("x", 1<<16)
	texts := []string{"a", "a:", ":a", "a:a", "a%3A", "{a}", "a b", "a+b", "\r\n\x00", "\xff", "\xfe", long, long + "y"}
	for _, name := range texts {
		o := hourly(c, 1)
		o.Name = name
		r := newRig(o)
		for _, key := range texts {
			require.Equal(t, 1, r.admitted(tenant.With(t.Context(), key), 2))
		}
	}
	keys := c.Keys(t.Context(), buckets).Val()
	assert.Len(t, keys, len(texts)*len(texts))
	for _, key := range keys {
		assert.Regexp(t, `^holdfast:rate:v1(:[\w%+#]{1,65}){2}$`, key)
	}
}

func TestACallIsOneCommandAndSurvivesAFlushedScript(t *testing.T) {
	c := startServer(t).client()
	var sent []string
	r := newRig(hourly(stub{process: func(ctx context.Context, cmd redis.Cmder) error {
		sent = append(sent, cmd.Name())
		return c.Process(ctx, cmd)
	}}, 3))
	require.Equal(t, 2, r.admitted(t.Context(), 2))
	require.NoError(t, c.ScriptFlush(t.Context()).Err())
	assert.Equal(t, 1, r.admitted(t.Context(), 2))
	assert.Equal(t, []string{"evalsha", "eval", "evalsha", "evalsha", "eval", "evalsha"}, sent)
	assert.Empty(t, r.names())
}

func TestServerThatCannotWriteIsAnOutage(t *testing.T) {
	c := startServer(t).client()
	fake := clockwork.NewFakeClock()
	r := newRig(hourly(c, 10), pipeline.Options{Clock: fake})
	require.NoError(t, c.ConfigSet(t.Context(), "maxmemory", "1").Err())
	require.ErrorIs(t, r.call(t.Context()), redislimiter.ErrUnavailable)
	require.NoError(t, c.ConfigSet(t.Context(), "maxmemory", "0").Err())
	fake.Advance(time.Second)
	require.NoError(t, r.call(tenant.With(t.Context(), "other")))
	assert.Equal(t, downAndUp, r.names())
	assert.Equal(t, 10, r.admitted(t.Context(), 20), "the probe of the failed key is free")
}

func TestUnreadableKeyForLackOfPermissionIsAnOutage(t *testing.T) {
	c := startServer(t).client()
	require.NoError(t, c.ACLSetUser(t.Context(), "default", "-get").Err())
	assert.ErrorIs(t, newRig(hourly(c, 2)).call(t.Context()), redislimiter.ErrUnavailable)
}

func TestQueueIsSharedAndBounded(t *testing.T) {
	c := startServer(t).client()
	fake := clockwork.NewFakeClockAt(time.Now())
	o := hourly(c, 1)
	o.MaxQueue = 2
	a, b := newRig(o, pipeline.Options{Clock: fake}), newRig(o, pipeline.Options{Clock: fake})
	require.NoError(t, a.call(t.Context()))

	soon, cancel := context.WithTimeout(t.Context(), 30*time.Minute)
	defer cancel()
	refusal(t, a.call(soon))
	o.MaxWait = 30 * time.Minute
	refusal(t, newRig(o).call(t.Context()))

	done := make(chan error, 2)
	for i, r := range []*rig{a, b} {
		go func() { done <- r.call(t.Context()) }()
		require.NoError(t, fake.BlockUntilContext(t.Context(), i+1))
	}
	assert.InDelta(t, 3*time.Hour, refusal(t, a.call(t.Context())), float64(patient))
	fake.Advance(time.Hour)
	require.NoError(t, <-done)
	assert.Equal(t, []int64{0, 1}, []int64{a.gauge(telemetry.GaugeQueued), b.gauge(telemetry.GaugeQueued)})
	fake.Advance(time.Hour)
	assert.NoError(t, <-done)
}

func TestCallsCancelledInTheQueueLeaveTheirTurnsToTheNext(t *testing.T) {
	c, fake := startServer(t).client(), clockwork.NewFakeClock()
	o := hourly(c, 1)
	o.MaxQueue = 100
	r := newRig(o, pipeline.Options{Clock: fake})
	require.NoError(t, r.call(t.Context()))

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 100)
	for range 100 {
		go func() { done <- r.call(ctx) }()
	}
	require.NoError(t, fake.BlockUntilContext(ctx, 100))
	cancel()
	for range 100 {
		err := <-done
		require.ErrorIs(t, err, context.Canceled)
		require.NotErrorIs(t, err, outcome.ErrRejected)
	}
	await(t, "the refunds", r.Idle)
	assert.InDelta(t, 0, tokensIn(t, c), 0.01)
	for _, turn := range []time.Duration{time.Hour, 2 * time.Hour} { // The server's clock has not moved with the fake one.
		go func() { done <- r.call(t.Context()) }()
		require.NoError(t, fake.BlockUntilContext(t.Context(), 1))
		fake.Advance(turn - patient)
		require.EqualValues(t, 1, r.gauge(telemetry.GaugeQueued), "a turn is used once")
		fake.Advance(patient)
		require.NoError(t, <-done)
	}
}
