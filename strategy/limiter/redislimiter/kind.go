package redislimiter

import (
	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// KindOptions are what a configuration file sets for the strategy of [Kind].
type KindOptions struct {
	Options
	// OnRejected runs for each call that the limiter refuses.
	OnRejected func(limiter.Rejected)
	// DryRun only reports what the limiter would refuse; see [limiter.Options].
	DryRun bool
}

// Kind returns the arguments of registry.Strategy that let a configuration file
// name a limiter on client as "redis_limiter":
//
//	r, err := registry.New(opts, registry.Strategy(redislimiter.Kind(client)))
//
// A reload configures the limiter in use, so it keeps its queue and its outage.
// Kind does not return the entry itself, so that a program with no file links
// neither the registry nor its parser.
func Kind(client redis.UniversalClient) (name string, defaults KindOptions, build func(KindOptions, **Limiter) (pipeline.Strategy[any], error)) {
	defaults.Options = Defaults()
	defaults.Client = client
	return "redis_limiter", defaults, buildKind
}

func buildKind(o KindOptions, kept **Limiter) (pipeline.Strategy[any], error) {
	if *kept == nil {
		*kept = New(o.Options)
	} else if err := (*kept).Configure(o.Options); err != nil {
		return nil, err
	}
	return limiter.New(limiter.Options[any]{Limiter: *kept, OnRejected: o.OnRejected, DryRun: o.DryRun}), nil
}
