package pipeline

import "cmp"

// stop is a strategy that holds no other, as a walk finds it.
type stop struct {
	at       layerConfig // has the settings in force at its layer
	summary  string
	strategy any // of any result type
	// foreign says that it is in a nested pipeline which reports its own gauges and warnings.
	foreign bool
	// owner is the stop of the outermost such pipeline.
	owner *stop
}

// inForeign returns s as the stop of a pipeline that reports its own gauges and warnings.
func (s stop) inForeign() stop {
	if !s.foreign {
		s.foreign, s.owner = true, new(s)
	}
	return s
}

// wrapper is a strategy of this package that holds others.
type wrapper interface {
	walk(s stop, visit func(stop))
}

// forwarder is a strategy that runs a pipeline which may be replaced, as that of a registry does.
type forwarder interface{ ForwardsTo() *Pipeline[any] }

// stops lists the strategies that hold no other, outermost first. Gauges, warnings and snapshots all go by it.
func (p *Pipeline[T]) stops() (list []stop) {
	if p.built() {
		p.walk(stop{}, func(s stop) { list = append(list, s) })
	}
	return list
}

func (p *Pipeline[T]) walk(outer stop, visit func(stop)) {
	for i := 1; i < len(p.layers); i++ {
		s := stop{at: p.configs[i], strategy: p.layers[i].strategy, foreign: outer.foreign, owner: outer.owner}
		s.at.inherit(&outer.at.settings)
		walk(s, visit)
	}
}

func walk(s stop, visit func(stop)) {
	switch strategy := s.strategy.(type) {
	case wrapper:
		strategy.walk(s, visit)
	case forwarder:
		strategy.ForwardsTo().walk(s.inForeign(), visit)
	default:
		visit(s)
	}
}

func (d described[T]) walk(s stop, visit func(stop)) {
	s.strategy, s.summary = d.Strategy, cmp.Or(s.summary, d.as.Summary)
	walk(s, visit)
}

func (a *adapted[T]) walk(s stop, visit func(stop)) {
	s.strategy = a.strategy
	walk(s, visit)
}

func (n nested[T]) walk(s stop, visit func(stop)) {
	if n.p.reports() {
		s = s.inForeign()
	}
	n.p.walk(s, visit)
}
