package telemetry

import "strconv"

// Severity ranks events. The zero value is Information.
type Severity int

// The severities, in rising order. An event of severity None is dropped.
const (
	None Severity = iota - 2
	Debug
	Information
	Warning
	Error
	Critical
)

// String returns the name of the constant, such as "Warning".
func (s Severity) String() string {
	if s >= None && s <= Critical {
		return [...]string{"None", "Debug", "Information", "Warning", "Error", "Critical"}[s-None]
	}
	return "Severity(" + strconv.Itoa(int(s)) + ")"
}
