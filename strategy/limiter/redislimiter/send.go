package redislimiter

import (
	"context"
	"errors"
	"io"
	"net"
	"os"

	"github.com/redis/go-redis/v9"
)

// run has Redis carry out r. However often it is sent, its receipt lets it count only once.
func (r request) run(ctx context.Context, o *Options) (turn, error) {
	if r.receipt == "" {
		r.receipt = newReceipt(r.key)
	}
	t, err := r.send(ctx, o)
	switch {
	case staleConn(err):
		return r.resend(ctx, o)
	case refusedSecondKey(err) && r.action == actionConfirm:
		return turn{status: unknown}, nil // The bucket alone cannot tell.
	case refusedSecondKey(err):
		// The script did not run. Without a receipt, it can be sent only once.
		r.receipt = ""
		return r.send(ctx, o)
	}
	return t, err
}

// touch runs the script on key at no cost in tokens.
func touch(ctx context.Context, o *Options, key string) error {
	r := adjustment{}.request(key)
	_, err := r.send(ctx, o)
	if staleConn(err) {
		_, err = r.resend(ctx, o)
	}
	return err
}

// resend sends r again for as long as it meets stale connections. The client drops
// one at each failure, so there are no more failures than it has connections. Its
// own retries are too few for that, and sleep through the timeout.
func (r request) resend(ctx context.Context, o *Options) (turn, error) {
	for pooled := o.Client.PoolStats().TotalConns; ; pooled-- {
		t, err := r.send(ctx, o)
		if !staleConn(err) || pooled == 0 || ctx.Err() != nil {
			return t, err
		}
	}
}

// staleConn reports whether another connection may succeed where this one failed:
// it was closed, or it leads to a master that has become a replica. The pool finds
// a closed connection before it is used only on plain TCP, and not on Windows.
func staleConn(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "dial" && !errors.Is(err, os.ErrDeadlineExceeded)
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) ||
		redis.IsReadOnlyError(err)
}

// refusedSecondKey reports whether the bucket alone may be accepted: its slot is
// being moved, a proxy ignores hash tags, or the user may touch only buckets.
//
// Such a request has no queue key, so its turn is fixed and a report's window is not kept. A pause
// is then only a debt: it empties the bucket, and a refund shortens it.
func refusedSecondKey(err error) bool {
	return redis.IsTryAgainError(err) || redis.HasErrorPrefix(err, "CROSSSLOT") || redis.IsPermissionError(err)
}
