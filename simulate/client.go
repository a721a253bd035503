package simulate

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/balancer"
)

// Client builds the code under test, which sits between the callers and the server. It is called in virtual time,
// once for each copy, and copies must share no state. [FromPipeline] and [FromFile] make one; write one to try
// another library.
type Client func(Setup) (ExecuteFunc, error)

// ExecuteFunc serves one request, by calling op as often as it likes. The request is
// served if it returns nil.
type ExecuteFunc func(ctx context.Context, op func(context.Context) error) error

// Setup is what a world tells a [Client].
type Setup struct {
	// AttemptTimeout is the world's limit for each attempt, or 0 if it names none.
	AttemptTimeout time.Duration
	// Randomizer is seeded by the world. Give it to the pipeline for a repeatable run.
	Randomizer randomizer.Randomizer
	// Pool is a new pool of the world's Endpoints, with the default settings, or nil if it has none.
	Pool *balancer.Pool

	listeners *answerListeners
}

// FromPipeline returns the client for the pipelines that build makes. A call that
// succeeds returns the zero T.
func FromPipeline[T any](build func(Setup) (*pipeline.Pipeline[T], error)) Client {
	if build == nil {
		return nil
	}
	return func(s Setup) (ExecuteFunc, error) {
		p, err := build(s)
		if err != nil {
			return nil, err
		}
		return func(ctx context.Context, op func(context.Context) error) error {
			_, err := p.Execute(ctx, func(ctx context.Context) (zero T, _ error) { return zero, op(ctx) })
			return err
		}, nil
	}
}

// FromFile returns the client for the pipeline called name in a configuration file.
// The entries are those of [registry.New]. The pipeline keeps the file's timeouts, so
// give the world the same AttemptTimeout for a fair comparison.
func FromFile(path, name string, entries ...registry.Entry) Client {
	return FromPipeline(func(s Setup) (*pipeline.Pipeline[any], error) {
		r, err := registry.New(pipeline.Options{Randomizer: s.Randomizer}, entries...)
		if err != nil {
			return nil, err
		}
		if err := r.LoadFile(context.Background(), path); err != nil {
			return nil, err
		}
		return registry.Get(r, name, registry.Handling[any]{})
	})
}

// Bare is the [Client] that makes one attempt, under the world's AttemptTimeout or else 10 seconds.
func Bare(s Setup) (ExecuteFunc, error) {
	limit := cmp.Or(s.AttemptTimeout, 10*time.Second)
	return func(ctx context.Context, op func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return op(ctx)
	}, nil
}
