package standard

import (
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
)

func (o *Options[T]) balancer() pipeline.Strategy[T] {
	opts := balancer.Options[T]{Name: o.partName("balancer"), Pool: o.Pool, ShouldHandle: faults(o.ShouldHandle), NoBreaker: o.Breaker == nil}
	if o.Breaker != nil {
		opts.ShouldHandle = faults(o.failures(o.Breaker.ShouldHandle))
		opts.Breaker = new(*o.Breaker)
		opts.Breaker.ShouldHandle, opts.Breaker.Circuit, opts.Breaker.Circuits = nil, nil, nil
	}
	return balancer.New(opts)
}
