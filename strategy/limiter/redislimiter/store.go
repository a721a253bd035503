package redislimiter

import (
	"context"
	"crypto/sha256"
	_ "embed" // for the script
	"encoding/hex"
	"fmt"
	"net/url"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// prefix ends in the version of the stored format.
	prefix = "holdfast:rate:v1:"
	// maxPlain is the length of the longest name or key that is not hashed.
	maxPlain = 128
)

//go:embed take.lua
var script string

var scriptHash = redis.NewScript(script).Hash()

// redisKey has no braces, so Redis Cluster spreads one name's keys over its slots.
func redisKey(name, key string) string { return prefix + escape(name) + ":" + escape(key) }

func escape(text string) string {
	if len(text) <= maxPlain {
		return url.QueryEscape(text)
	}
	sum := sha256.Sum256([]byte(text))
	return "#" + hex.EncodeToString(sum[:])
}

// turn is the answer to a request for a token.
type turn struct {
	granted bool
	wait    time.Duration
}

// take asks for cost tokens, to be had within longestWait.
func take(ctx context.Context, o *Options, key string, cost int, longestWait time.Duration) (turn, error) {
	perMicrosecond := float64(o.Limit) / float64(o.Period) * float64(time.Microsecond)
	run := func(command, body string) (*redis.Cmd, error) {
		cmd := redis.NewCmd(ctx, command, body, 1, key, perMicrosecond, o.burst(), o.MaxQueue, longestWait.Microseconds(), cost)
		cmd.SetFirstKeyPos(3)
		return cmd, o.Client.Process(ctx, sentOnce{cmd})
	}
	cmd, err := run("evalsha", scriptHash)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		cmd, err = run("eval", script)
	}
	if err != nil {
		return turn{}, err
	}
	reply, err := cmd.Int64Slice()
	if err != nil {
		return turn{}, err
	}
	if len(reply) != 2 {
		return turn{}, fmt.Errorf("redis replied with %d numbers, not 2", len(reply))
	}
	return turn{granted: reply[0] == 1, wait: time.Duration(reply[1]) * time.Microsecond}, nil
}

// sentOnce is a command that go-redis does not retry: when a reply is lost, the
// token may have been spent. Cluster redirections are still followed.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }
