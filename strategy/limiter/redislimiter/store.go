package redislimiter

import (
	"context"
	"crypto/sha256"
	_ "embed" // for the script
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// prefix ends in the version of the stored format.
	prefix = "holdfast:rate:v1:"
	// receiptPrefix keeps receipts apart from buckets.
	receiptPrefix = "holdfast:rate:receipt:"
	// receiptGrace is how long a receipt outlasts the timeout. A slow server may run
	// a command after its caller has given up.
	receiptGrace = 5 * time.Second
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

// newReceipt returns a key for one request. Its hash tag puts it in the slot of
// the bucket at key.
func newReceipt(key string) string {
	return receiptPrefix + "{" + key + "}:" + strconv.FormatUint(rand.Uint64(), 36)
}

// turn is the answer to a request for a token.
type turn struct {
	granted bool
	wait    time.Duration
}

// request asks the bucket at key for cost tokens, to be had within longestWait.
type request struct {
	key         string
	receipt     string // may be empty
	cost        int
	longestWait time.Duration
}

// send runs the script once.
func (r request) send(ctx context.Context, o *Options) (turn, error) {
	perMicrosecond := float64(o.Limit) / float64(o.Period) * float64(time.Microsecond)
	run := func(command, body string) (*redis.Cmd, error) {
		args := append(make([]any, 0, 11), command, body)
		if r.receipt == "" {
			args = append(args, 1, r.key)
		} else {
			args = append(args, 2, r.key, r.receipt)
		}
		args = append(args, perMicrosecond, o.burst(), o.MaxQueue, r.longestWait.Microseconds(), r.cost, (o.Timeout + receiptGrace).Milliseconds())
		cmd := redis.NewCmd(ctx, args...)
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

// sentOnce is a command that go-redis does not retry, since only [take] knows
// whether that is safe. Cluster redirections are still followed.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }
