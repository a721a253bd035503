package balancer

import (
	"strconv"
	"testing"

	"github.com/holdfast/holdfast/pipeline"
)

// BenchmarkChoice times the choice alone: the clock, the table, the draw and the one allocation.
func BenchmarkChoice(b *testing.B) {
	for _, n := range []int{2, 1000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			var opts PoolOptions
			for i := range n {
				opts.Endpoints = append(opts.Endpoints, Endpoint{Name: strconv.Itoa(i), Weight: 1 + i%3})
			}
			p, ctx := NewPool(opts), pipeline.From(b.Context())
			b.ReportAllocs()
			for b.Loop() {
				now, _ := p.prepare(ctx, nil)
				p.executions.Shared(ctx).choose(ctx, p, now, nil)
			}
		})
	}
}
