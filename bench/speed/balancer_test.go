package speed

import (
	"strconv"
	"testing"

	"github.com/holdfast/holdfast/strategy/balancer"
)

func balanced(name string, endpoints int) library {
	opts := balancer.PoolDefaults()
	for i := range endpoints {
		opts.Endpoints = append(opts.Endpoints, balancer.Endpoint{Name: strconv.Itoa(i), Weight: 1 + i%3})
	}
	l := holdfast(balancer.New(balancer.Options[int]{Pool: balancer.NewPool(opts)}))
	l.name = name
	return l
}

// BenchmarkBalancer has no peer among the libraries, so it stands beside an empty pipeline.
func BenchmarkBalancer(b *testing.B) {
	empty := holdfast()
	empty.name = "empty"
	compare(b, succeeds, empty, balanced("2-endpoints", 2), balanced("1000-endpoints", 1000))
}
