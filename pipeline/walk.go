package pipeline

import "cmp"

// leaf is a strategy with no nested pipeline.
type leaf struct {
	at       layerConfig // has the settings in force at its layer
	summary  string
	strategy any // of any result type
	// foreign says that it is in a nested pipeline which reports its own gauges and warnings.
	foreign bool
	// owner is the leaf of the outermost such pipeline.
	owner *leaf
}

// inForeign returns s as the leaf of a pipeline that reports its own gauges and warnings.
func (s leaf) inForeign() leaf {
	if !s.foreign {
		s.foreign, s.owner = true, new(s)
	}
	return s
}

// wrapper is a strategy of this package that is made of others.
type wrapper interface {
	describe() Description
	walk(s leaf, visit func(leaf))
}

// leaves lists the strategies with no nested pipeline, outermost first. Gauges, warnings and snapshots all go by it.
func (p *Pipeline[T]) leaves() (list []leaf) {
	if p.built() {
		p.walk(leaf{}, func(s leaf) { list = append(list, s) })
	}
	return list
}

func (p *Pipeline[T]) walk(outer leaf, visit func(leaf)) {
	for i := 1; i < len(p.layers); i++ {
		s := leaf{at: p.configs[i], strategy: p.layers[i].strategy, foreign: outer.foreign, owner: outer.owner}
		s.at.inherit(&outer.at.settings)
		walk(s, visit)
	}
}

func walk(s leaf, visit func(leaf)) {
	if w, ok := s.strategy.(wrapper); ok {
		w.walk(s, visit)
	} else {
		visit(s)
	}
}

func (d described[T]) walk(s leaf, visit func(leaf)) {
	s.strategy, s.summary = d.Strategy, cmp.Or(s.summary, d.as.Summary)
	walk(s, visit)
}

func (a *adapted[T]) walk(s leaf, visit func(leaf)) {
	s.strategy = a.strategy
	walk(s, visit)
}

func (n nested[T]) walk(s leaf, visit func(leaf)) {
	if n.p.reports() {
		s = s.inForeign()
	}
	n.p.walk(s, visit)
}
