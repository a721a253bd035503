package waiter

import "github.com/holdfast/holdfast/internal/cause"

// explanation is what [Options.Explain] said of an output.
type explanation struct {
	message string
	problem error
}

// addTo adds x to a copy of end. The original may have come from the poll, and belong to another wait.
func (x explanation) addTo(end error) error {
	if x.message == "" && x.problem == nil {
		return end
	}
	switch e := end.(type) { //nolint:errorlint // A wrapped error is the poll's, not this wait's.
	case *FailedError:
		if e.Err == nil {
			return &FailedError{Attempts: e.Attempts, Err: x.problem, Message: x.message}
		}
	case *MaxAttemptsExceededError:
		return &MaxAttemptsExceededError{Attempts: e.Attempts, Err: x.beside(e.Err)}
	case *MaxWaitExceededError:
		return &MaxWaitExceededError{Attempts: e.Attempts, MaxWait: e.MaxWait, Err: x.beside(e.Err)}
	}
	return end
}

func (x explanation) beside(err error) error {
	switch {
	case x.problem == nil:
		return err
	case err == nil:
		return x.problem
	}
	return cause.Pair("%v (last output: %v)", err, x.problem)
}
