package recipes

import (
	"context"
	"net"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/retry"
)

var redial = pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Options[any]{
	MaxRetryAttempts: retry.Unlimited, Backoff: retry.Exponential, UseJitter: true,
	Delay: 100 * time.Millisecond, MaxDelay: 30 * time.Second, ResetAfter: time.Minute,
})))

func stayConnected(ctx context.Context, addr string, serve func(net.Conn) error) error {
	return pipeline.Run(ctx, redial, func(ctx context.Context) error {
		conn, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		hangUp := func() { _ = conn.Close() }
		defer hangUp()
		defer context.AfterFunc(ctx, hangUp)() // cancellation unblocks serve
		return serve(conn)
	})
}
