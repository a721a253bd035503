package retry_test

import (
	"testing"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/retry"
)

func TestConformance(t *testing.T) {
	for name, change := range map[string]func(*retry.Options[int]){
		"defaults":  func(*retry.Options[int]) {},
		"no delay":  func(o *retry.Options[int]) { o.Delay = 0 },
		"unlimited": func(o *retry.Options[int]) { o.MaxRetryAttempts = retry.Unlimited },
		"jitter":    func(o *retry.Options[int]) { o.Backoff, o.UseJitter = retry.Exponential, true },
		"results": func(o *retry.Options[int]) {
			o.ShouldHandle = predicate.AnyOf(predicate.Failures[int](), predicate.Results(func(v int) bool { return v < 3 }))
		},
		"budget":       func(o *retry.Options[int]) { o.Budget = budget.New(budget.Defaults()) },
		"small budget": func(o *retry.Options[int]) { o.Budget = tokens(1) },
		"every outcome": func(o *retry.Options[int]) {
			o.ShouldHandle = func(predicate.Arguments[int]) bool { return true }
		},
	} {
		if testing.Short() && name != "defaults" && name != "small budget" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			pipelinetest.Check(t, func() pipeline.Strategy[int] {
				opts := retry.Defaults[int]()
				change(&opts)
				return retry.New(opts)
			})
		})
	}
}
