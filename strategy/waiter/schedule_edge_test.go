package waiter

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// These edges are a nanosecond wide, and a whole wait would race MaxWait's timer on them.

func TestScheduleAtTheEdgesOfMaxWait(t *testing.T) {
	const s, ms, none = time.Second, time.Millisecond, -1
	for name, c := range map[string]struct {
		maxWait, delay, took, elapsed time.Duration
		closing                       bool
		want                          time.Duration
	}{
		"the reserve is a twentieth":            {maxWait: 10 * s, delay: time.Hour, want: 9500 * ms},
		"the reserve is never nothing":          {maxWait: 10, delay: time.Hour, want: 9},
		"no poll starts at MaxWait":             {maxWait: 60 * s, delay: s, elapsed: 60 * s, want: none},
		"one starts at once just before it":     {maxWait: 60 * s, delay: s, elapsed: 60*s - 1, want: 0},
		"a poll too slow to fit keeps the pace": {maxWait: 60 * s, delay: 5 * s, took: 20 * s, elapsed: 40 * s, want: 5 * s},
		"a short delay fits after the last":     {maxWait: 60 * s, delay: 100 * ms, elapsed: 58500 * ms, closing: true, want: 100 * ms},
		"a zero delay needs room for a pause":   {maxWait: 60 * s, elapsed: 59*s - 1, closing: true, want: none},
		"the least room will do":                {maxWait: 60 * s, elapsed: 59*s - 2, closing: true, want: 0},
	} {
		plan := schedule{maxWait: c.maxWait, minDelay: c.delay, maxDelay: c.delay, closing: c.closing}
		got, ok := plan.fit(c.delay, false, c.took, c.elapsed)
		if !ok {
			got = none
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestDelayThatFillsTheRoomLeadsToTheLastPoll(t *testing.T) {
	for delay, want := range map[time.Duration]bool{59*time.Second - 1: false, 59 * time.Second: true} {
		plan := schedule{maxWait: time.Minute, minDelay: delay, maxDelay: delay}
		plan.fit(delay, false, 0, 0)
		assert.Equal(t, want, plan.closing, delay)
	}
}

func TestTrimmedDelayLeadsToTheLastPoll(t *testing.T) {
	const s = time.Second
	for elapsed, want := range map[time.Duration]time.Duration{40 * s: 10 * s, 41 * s: 9 * s, 55 * s: 0} {
		plan := schedule{maxWait: time.Minute, lastStart: 50 * s}
		assert.Equal(t, want, plan.trim(10*s, elapsed), elapsed)
		assert.Equal(t, want < 10*s, plan.closing, elapsed)
	}
}
