package scenarios

import (
	"cmp"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/simulate"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/standard"
)

// holdfast is standard.Defaults, with the world's attempt timeout if it names one.
func holdfast(s simulate.Setup) (simulate.ExecuteFunc, error) {
	return throughStack(s, standard.Defaults[any]())
}

// holdfastWorker is standard.WorkerDefaults, likewise.
func holdfastWorker(s simulate.Setup) (simulate.ExecuteFunc, error) {
	return throughStack(s, standard.WorkerDefaults[any]())
}

// holdfastHedge makes two hedges, 11 ms apart, on the default budget.
func holdfastHedge(s simulate.Setup) (simulate.ExecuteFunc, error) {
	opts := hedge.Defaults[any]()
	opts.MaxHedgedAttempts, opts.Delay = 2, 11*ms
	return through(s, hedge.New(opts))
}

func throughStack(s simulate.Setup, opts standard.Options[any]) (simulate.ExecuteFunc, error) {
	opts.AttemptTimeout, opts.Pool = cmp.Or(s.AttemptTimeout, opts.AttemptTimeout), s.Pool
	return through(s, standard.New(opts))
}

func through(s simulate.Setup, strategy pipeline.Strategy[any]) (simulate.ExecuteFunc, error) {
	return simulate.FromPipeline(func(s simulate.Setup) (*pipeline.Pipeline[any], error) {
		return pipeline.New(pipeline.Options{Randomizer: s.Randomizer}, strategy)
	})(s)
}
