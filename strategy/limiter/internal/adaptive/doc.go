// Package adaptive is the control law of the adaptive limit: which routes are limited, to how many
// calls, and which waiting call goes next. docs/limiter.md states its rules.
//
// It has no clock and no lock. Its caller passes in the time, as the reading of a stopwatch, and
// guards a [Law] together with its routes and calls. Inside the package a time is in seconds.
package adaptive

import "time"

const (
	// instant stands for a time of 0 in a divisor.
	instant = 1e-9
	// ages is the longest time that is converted to a Duration, which could overflow.
	ages = 1e9
)

func duration(seconds float64) time.Duration {
	return time.Duration(min(seconds, ages) * float64(time.Second))
}
