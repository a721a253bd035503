package redislimiter

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// These are interfaces so that a type that embeds the client has them too.
type (
	clusterClient interface {
		MasterForKey(ctx context.Context, key string) (*redis.Client, error)
		ReloadState(ctx context.Context)
	}
	ringClient interface {
		GetShardClientForKey(key string) (*redis.Client, error)
	}
)

// noWait is a done context. With it, a cluster client answers from the map of
// slots that it has, and does not wait to load one.
var noWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// locate returns the address of the shard that has key, without a round trip.
// It is empty for a client with one server. It is also empty, and known is false,
// if the client has no map yet or no working server for the key.
//
// A proxy, or a wrapper that hides the client's type, thus counts as one shard. With
// cluster-require-full-coverage, all shards of a cluster fail together.
func locate(client redis.UniversalClient, key string) (addr string, known bool) {
	var node *redis.Client
	var err error
	switch c := client.(type) {
	case clusterClient:
		node, err = c.MasterForKey(noWait, key)
	case ringClient:
		node, err = c.GetShardClientForKey(key)
	default:
		return "", true
	}
	if err != nil {
		return "", false
	}
	return node.Options().Addr, true
}

// reloadSlots has a cluster client fetch its map of slots in the background. A
// dead master sends no redirection, and by itself the client reloads only after
// more dials than fit in a timeout. Sentinel and ring clients keep their own watch.
func reloadSlots(client redis.UniversalClient) {
	if c, ok := client.(clusterClient); ok {
		c.ReloadState(context.Background())
	}
}
