package telemetry

// Class says what sort of thing an event tells of, so that a listener needs no list of names.
type Class int

// The classes of events.
const (
	// ClassUnset leaves it to the listener. The status page takes an event whose error is a rejection
	// for ClassRefusal, one with a Reason for ClassNotice, and any other for ClassDetail.
	ClassUnset Class = iota
	// ClassDetail is a step of a call, such as an attempt or a cache's hit.
	ClassDetail
	// ClassExecution is the end of an execution.
	ClassExecution
	// ClassRetry is a retry, a hedge or a poll that is about to be made.
	ClassRetry
	// ClassGaveUp is a failure that is not retried, though there are attempts left.
	ClassGaveUp
	// ClassRefusal is a call that was turned away.
	ClassRefusal
	// ClassWouldRefuse is a call that a dry run would have turned away.
	ClassWouldRefuse
	// ClassStale is a call that got an old answer in place of a failure.
	ClassStale
	// ClassChange is a change of state, such as a circuit that opens.
	ClassChange
	// ClassNotice is worth showing beside the changes, but any call can bring one about.
	ClassNotice
	// ClassReload is a configuration file that was read again, or refused.
	ClassReload
)
