package redislimiter_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/limiter/redislimiter"
)

// clusterStub is a cluster client for tests in virtual time.
type clusterStub struct {
	redis.UniversalClient
	master func(key string) string
	reload func()
}

func (c clusterStub) MasterForKey(_ context.Context, key string) (*redis.Client, error) {
	// Nothing dials the node, but go-redis would look up a host name.
	addr := fmt.Sprint("127.0.0.1:", crc32.ChecksumIEEE([]byte(c.master(key))))
	node := redis.NewClient(&redis.Options{Addr: addr, PoolSize: 1})
	return node, node.Close()
}

func (c clusterStub) ReloadState(context.Context) { c.reload() }

// shardEach returns options whose Redis has a shard for each key.
func shardEach(fault func(key string) error) redislimiter.Options {
	o := granting(fault)
	o.Client = clusterStub{o.Client, func(key string) string { return key }, func() {}}
	return o
}

func deadIfSoNamed(key string) error {
	if strings.Contains(key, "dead") {
		return errBroken
	}
	return nil
}

func TestPromotionIsFoundBetweenProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		promotion := time.Now().Add(3100 * time.Millisecond)
		var found atomic.Bool
		var reloads atomic.Int64
		o := granting(func(string) error {
			if found.Load() {
				return nil
			}
			return errBroken
		})
		o.Client = clusterStub{o.Client, func(string) string { return fmt.Sprint(found.Load()) }, func() {
			reloads.Add(1)
			found.Store(time.Now().After(promotion))
		}}
		r := newRig(o)
		for r.call(t.Context()) != nil {
			require.LessOrEqual(t, time.Since(promotion), 250*time.Millisecond)
			time.Sleep(10 * time.Millisecond)
		}
		assert.LessOrEqual(t, reloads.Load(), int64(14))
		assert.Equal(t, downAndUp, r.names())
	})
}

func TestShardThatHangsTakesNoRoomFromTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(shardEach(func(key string) error {
			if key != apiKey {
				<-t.Context().Done()
			}
			return nil
		}))
		var wg sync.WaitGroup
		for range 300 {
			wg.Go(func() { assert.ErrorIs(t, r.call(tenant.With(t.Context(), "frozen")), redislimiter.ErrUnavailable) })
		}
		synctest.Wait()
		assert.Zero(t, elapsed(func() { assert.NoError(t, r.call(t.Context())) }))
		wg.Wait()
		assert.NoError(t, r.call(t.Context()))
	})
}

func TestOutageLastsUntilEveryShardIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		faults := map[string]error{apiPrefix + "a": errBroken, apiPrefix + "b": errBroken}
		r := newRig(shardEach(func(key string) error { return faults[key] }))
		a, b := tenant.With(t.Context(), "a"), tenant.With(t.Context(), "b")
		require.Error(t, r.call(a))
		require.Error(t, r.call(b))
		clear(faults)
		time.Sleep(time.Second)
		require.NoError(t, r.call(a))
		assert.Equal(t, down, r.names())
		require.NoError(t, r.call(b))
		assert.Equal(t, downAndUp, r.names())
	})
}

func TestShardThatGetsNoMoreCallsDoesNotHideTheNextOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(shardEach(deadIfSoNamed))
		require.Error(t, r.call(tenant.With(t.Context(), "dead")))
		time.Sleep(time.Minute)
		require.NoError(t, r.call(t.Context()))
		require.True(t, r.isDown())
		time.Sleep(2 * time.Second)
		require.NoError(t, r.call(t.Context()))
		assert.Equal(t, downAndUp, r.names())
	})
}

func TestDeadShardIsRememberedWhileAddressesComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries int
		r := newRig(shardEach(func(key string) error {
			err := deadIfSoNamed(key)
			if err != nil {
				tries++
			}
			return err
		}))
		dead := tenant.With(t.Context(), "dead")
		require.Error(t, r.call(dead))
		for i := range 1100 {
			require.NoError(t, r.call(tenant.With(t.Context(), fmt.Sprint(i))))
		}
		require.Error(t, r.call(dead))
		assert.Equal(t, 1, tries)
	})
}
