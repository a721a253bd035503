package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHedgingCutsTheTailForFewCalls(t *testing.T) {
	p999, extra := hedging(t, holdfastHedge, 0.02)
	t.Logf("p99.9 %v for %.2f%% more calls", p999, 100*extra)
	assert.LessOrEqual(t, p999, 25*ms)
	assert.LessOrEqual(t, extra, 0.03)
}

func TestHedgingSparesADependencyThatIsAlwaysSlow(t *testing.T) {
	_, extra := hedging(t, holdfastHedge, 1)
	t.Logf("%.2f%% more calls", 100*extra)
	assert.LessOrEqual(t, extra, 0.07)
}
