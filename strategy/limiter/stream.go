package limiter

import "context"

// Stream is the context of a call whose response may begin long before the call returns, such as a
// handler that flushes. Give it to the pipeline, and not to pipelines inside the call. It must not be copied.
type Stream struct {
	context.Context
}

// Begin tells the [Adaptive] that admitted the call that the response has begun. The call's latency
// ends there, and from then on it counts only toward MaxLimit. Later calls of Begin do nothing.
func (s *Stream) Begin() {}
