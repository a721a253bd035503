package redislimiter_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/limiter/redislimiter"
)

// soon is far below the minute after which go-redis reloads its slots by itself.
// TestPromotionIsFoundBetweenProbes has the exact bound, in virtual time.
const soon = 20 * time.Second

// impatient returns options that give up before go-redis has finished dialling, as
// the defaults do.
func impatient(c redis.UniversalClient) redislimiter.Options {
	o := hourly(c, 1000)
	o.Period, o.Timeout = 24*time.Hour, 250*time.Millisecond
	return o
}

// recovers calls until Redis admits again, and requires that soon after promoted.
func recovers(ctx context.Context, t *testing.T, r *rig, promoted func() bool) {
	t.Helper()
	done := make(chan struct{})
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer close(done)
		for ctx.Err() == nil && (r.call(ctx) != nil || r.isDown()) {
			time.Sleep(10 * time.Millisecond)
		}
	}()
	defer func() { stop(); <-done }()
	await(t, "the promotion", promoted)
	wait := elapsed(func() {
		select {
		case <-done:
		case <-time.After(soon):
			t.Fatal("still on the fallback")
		}
	})
	t.Logf("back %v after the promotion", wait)
}

func TestPromotedReplicaOfAClusterTakesOver(t *testing.T) {
	t.Parallel()
	for name, promote := range map[string]func(context.Context, *cluster) error{
		"by an operator": func(ctx context.Context, c *cluster) error {
			return c.admins[c.replica].Do(ctx, "cluster", "failover", "takeover").Err()
		},
		"by election": func(ctx context.Context, c *cluster) error {
			for _, admin := range c.admins[1:] {
				if err := admin.ConfigSet(ctx, "cluster-node-timeout", "2000").Err(); err != nil {
					return err
				}
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t)
			name, _ := c.tenantOn(0)
			ctx := tenant.With(t.Context(), name)
			r := newRig(impatient(closing(t, redis.NewClusterClient(c.options()))))
			await(t, "a first call", func() bool { return r.call(ctx) == nil })
			write(t, c.admins[0], apiPrefix+name, "100", 0)
			awaitWrites(t, c.nodes[0], apiPrefix+name)

			c.nodes[0].kill()
			await(t, "the outage", func() bool { return r.call(ctx) != nil && r.isDown() })
			require.NoError(t, promote(ctx, c))
			recovers(ctx, t, r, func() bool { return isMaster(t, c.admins[c.replica]) })
			assert.Less(t, r.admitted(ctx, 110), 102, "the replica has the bucket")
		})
	}
}

func TestPromotedReplicaOfASentinelTakesOver(t *testing.T) {
	t.Parallel()
	w := startWatched(t)
	ctx := t.Context()
	rigs := []*rig{
		newRig(impatient(closing(t, redis.NewFailoverClient(w.options())))),
		newRig(impatient(closing(t, redis.NewFailoverClusterClient(w.options())))),
	}
	for _, r := range rigs {
		await(t, "a first call", func() bool { return r.call(ctx) == nil })
	}
	write(t, w.master.client(), apiKey, "100", 0)
	awaitWrites(t, w.master, apiKey)

	w.master.kill()
	for _, r := range rigs {
		await(t, "the outage", func() bool { return r.call(ctx) != nil && r.isDown() })
	}
	require.NoError(t, w.sentinel.client().Do(ctx, "sentinel", "set", "main", "down-after-milliseconds", 2000).Err())
	replica := w.replica.client()
	for _, r := range rigs {
		recovers(ctx, t, r, func() bool { return isMaster(t, replica) })
	}
	assert.Less(t, rigs[0].admitted(ctx, 110), 102, "the replica has the bucket")
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t)

	t.Run("keys spread over the masters", func(t *testing.T) {
		first := c.nodes[0].addr
		for name, opts := range map[string]*redis.ClusterOptions{
			"{routed}": c.options(),
			"{redirected}": {ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
				return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: first}}}}, nil
			}},
		} {
			o := hourly(closing(t, redis.NewClusterClient(opts)), 2)
			o.Name = name
			r := newRig(o)
			for i := range 45 {
				require.Equal(t, 2, r.admitted(tenant.With(t.Context(), fmt.Sprint("{tag}", i)), 3), name)
			}
			assert.Empty(t, r.names())
		}
		for _, admin := range c.admins[:3] {
			assert.InDelta(t, 30, len(admin.Keys(t.Context(), buckets).Val()), 15)
			assert.NotContains(t, admin.Info(t.Context(), "errorstats").Val(), "CROSSSLOT")
		}
	})

	t.Run("a bucket keeps its count while its slot moves", func(t *testing.T) {
		name, slot := c.tenantOn(1)
		ctx := tenant.With(t.Context(), name)
		r := newRig(hourly(closing(t, redis.NewClusterClient(documentedUser(t, c))), 5))
		require.NoError(t, r.call(ctx))
		require.NoError(t, c.admins[2].Do(ctx, "cluster", "setslot", slot, "importing", c.ids[1]).Err())
		require.NoError(t, c.admins[1].Do(ctx, "cluster", "setslot", slot, "migrating", c.ids[2]).Err())
		require.NoError(t, r.call(ctx))
		require.NoError(t, c.admins[1].Migrate(ctx, "127.0.0.1", c.nodes[2].port, apiPrefix+name, 0, patient).Err())
		assert.Equal(t, 3, r.admitted(ctx, 5))
		assert.Empty(t, r.names())
		require.NoError(t, c.admins[1].Do(ctx, "cluster", "setslot", slot, "stable").Err())
	})

	t.Run("only the keys of a dead master fall back", func(t *testing.T) {
		var on [3]context.Context
		for i := range on {
			name, _ := c.tenantOn(i)
			on[i] = tenant.With(t.Context(), name)
		}
		r := newRig(hourly(closing(t, redis.NewClusterClient(c.options())), 1000))
		require.NoError(t, r.call(on[2]))
		c.nodes[2].kill()
		for range 20 {
			require.ErrorIs(t, r.call(on[2]), redislimiter.ErrUnavailable)
			require.NoError(t, r.call(on[0]))
			require.NoError(t, r.call(on[1]))
		}
		assert.True(t, r.isDown())
		c.nodes[2].start()
		await(t, "recovery", func() bool { return r.call(on[2]) == nil })
		assert.Equal(t, downAndUp, r.names())
	})
}

func TestOnlyTheKeysOfADeadRingShardFallBack(t *testing.T) {
	t.Parallel()
	live, dead := startServer(t), startServer(t)
	ring := closing(t, redis.NewRing(&redis.RingOptions{
		Addrs: map[string]string{"a": live.addr, "b": dead.addr}, HeartbeatFrequency: time.Hour, ReadTimeout: patient,
	}))
	o := hourly(ring, 10)
	o.ProbeInterval = time.Hour
	r := newRig(o)
	dead.kill()
	for i := range 30 {
		shard, err := ring.GetShardClientForKey(fmt.Sprint(apiPrefix, i))
		require.NoError(t, err)
		assert.Equal(t, shard.Options().Addr == live.addr, r.call(tenant.With(t.Context(), fmt.Sprint(i))) == nil)
	}
	assert.Equal(t, down, r.names())

	ring.SetAddrs(map[string]string{"a": live.addr})
	require.NoError(t, r.call(t.Context()))
	assert.Equal(t, downAndUp, r.names())
}
