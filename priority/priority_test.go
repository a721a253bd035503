package priority_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/priority"
)

func Example() {
	ctx := context.Background()
	fmt.Println(priority.Of(ctx))

	ctx = priority.With(ctx, priority.Critical)
	fmt.Println(priority.Of(ctx))
	// Output:
	// normal
	// critical
}

func TestLevelsAreOrderedAroundTheZeroValue(t *testing.T) {
	assert.IsIncreasing(t, []priority.Level{priority.Sheddable, priority.Low, priority.Normal, priority.Critical})
	assert.Zero(t, priority.Normal)
}

func TestInnerLevelWinsAndIsClamped(t *testing.T) {
	outer := priority.With(t.Context(), priority.Low)
	for given, want := range map[priority.Level]priority.Level{-99: priority.Sheddable, 0: priority.Normal, 99: priority.Critical} {
		assert.Equal(t, want, priority.Of(priority.With(outer, given)))
	}
	assert.Equal(t, priority.Low, priority.Of(outer))
}

func TestParseReadsNamesAndNumbers(t *testing.T) {
	want := map[string]priority.Level{
		"  CRITICAL \t": priority.Critical, "+7": priority.Critical, "99999999999999999999": priority.Critical, "-99999999999999999999": priority.Sheddable,
	}
	for level := priority.Sheddable; level <= priority.Critical; level++ {
		want[level.String()], want[strconv.Itoa(int(level))] = level, level
	}
	for text, level := range want {
		got, ok := priority.Parse(text)
		assert.True(t, ok, text)
		assert.Equal(t, level, got, text)
	}
}

func TestParseRefusesOtherText(t *testing.T) {
	for _, text := range []string{"", "high", "1.0", "1, 1", "0x1", "u=1", "99999999999999999999x", priority.Level(7).String()} {
		got, ok := priority.Parse(text)
		assert.False(t, ok, text)
		assert.Equal(t, priority.Normal, got, text)
	}
}
