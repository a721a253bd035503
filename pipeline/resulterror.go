package pipeline

import "github.com/holdfast/holdfast/outcome"

// WithResultError returns a copy of p in which errorOf gives the error that a result stands
// for, such as that of a 503 response, or nil. The caller and the predicates still get the
// result. Events report the error, strategies read its retry-after hint, and an execution
// that is cut short later names it as the last failure.
//
// A function that p already has is asked first. The copy shares the strategies' state with p.
// ErrorOf may be called concurrently, and several times for one result.
func (p *Pipeline[T]) WithResultError(errorOf func(Context, T) error) *Pipeline[T] {
	if !p.built() || errorOf == nil {
		return p
	}
	s := p.configs[0].settings
	if first, ok := s.resultError.(resultErrorFunc[T]); ok {
		s.resultError = resultErrorFunc[T](func(ctx Context, v T) error {
			if err := first(ctx, v); err != nil {
				return err
			}
			return errorOf(ctx, v)
		})
	} else {
		s.resultError = resultErrorFunc[T](errorOf)
	}
	return p.relink(s, p.layers[0].discard)
}

// ErrorOf returns the error of o, or else the one that its result stands for, or else nil.
// See [Pipeline.WithResultError]. Call it before the result is discarded.
func ErrorOf[T any](ctx Context, o outcome.Outcome[T]) error {
	if o.Err != nil || ctx.frame == nil {
		return o.Err
	}
	f := ctx.config().resultError
	if f == nil {
		f = ctx.frame.inherited.resultError
	}
	switch f := f.(type) {
	case nil:
		return nil
	case resultErrorFunc[T]:
		return f(ctx, o.Value)
	default:
		return f.errorOfAny(ctx, o.Value)
	}
}

// resultError is a resultErrorFunc of any result type. A layer may have another type than
// the pipeline that set it, through [Adapt].
type resultError interface {
	errorOfAny(Context, any) error
}

type resultErrorFunc[T any] func(Context, T) error

func (f resultErrorFunc[T]) errorOfAny(ctx Context, v any) error {
	if typed, ok := v.(T); ok {
		return f(ctx, typed)
	}
	return nil
}
