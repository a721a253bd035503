package scenarios

import (
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// formatShare has one decimal, or three close to 100%, so that a few failures do not look like none.
func formatShare(share float64) string {
	scale := 10.0
	if share > 0.999 && share < 1 {
		scale = 1000
	}
	return strconv.FormatFloat(math.Round(share*100*scale)/scale, 'f', -1, 64) + "%"
}

func formatRecovery(d time.Duration) string {
	if d == never {
		return "never"
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func TestFiguresDoNotRoundFailuresAway(t *testing.T) {
	for share, want := range map[float64]string{0: "0%", 0.9492: "94.9%", 0.99995: "99.995%", 1: "100%", 2: "200%"} {
		assert.Equal(t, want, formatShare(share))
	}
	assert.Equal(t, "1.5 s", formatRecovery(1500*ms))
	assert.Equal(t, "never", formatRecovery(never))
}
