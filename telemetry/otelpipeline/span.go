package otelpipeline

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry/internal/label"
)

// NewSpan returns a strategy that runs the layers inside it in a span called
// name, from opts.TracerProvider. Inside a retry it gives one span for each
// attempt, and outside it one for the whole execution.
//
// A span has attempt.number and, after an error or a result that stands for one, error.type.
// Its status is Error after a failure, a timeout or a panic, but not after a cancellation.
// [pipeline.New] refuses an empty name.
func NewSpan[T any](name string, opts Options) pipeline.Strategy[T] {
	var p check.Problems
	if name == "" {
		p.Addf("name", "is empty: name the span for the operation, such as %q", "GetUser")
	}
	s := &spanStrategy[T]{name: validText(name), invalid: errors.Join(p.Err(), opts.Validate())}
	if s.invalid == nil {
		if opts.TracerProvider == nil {
			opts.TracerProvider = otel.GetTracerProvider()
		}
		s.tracer = opts.TracerProvider.Tracer(scope)
	}
	return s
}

type spanStrategy[T any] struct {
	name    string
	tracer  trace.Tracer
	invalid error
}

func (s *spanStrategy[T]) Validate() error { return s.invalid }

func (s *spanStrategy[T]) Inspect() inspect.Details {
	return inspect.Details{Kind: "span", Summary: s.name, Bounds: options.SameBounds}
}

func (s *spanStrategy[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	if s.invalid != nil {
		return outcome.Outcome[T]{Err: s.invalid}
	}
	if ctx.Err() != nil {
		return outcome.Outcome[T]{Err: outcome.Canceled(ctx, nil)}
	}
	inner, span := s.tracer.Start(ctx.Context, s.name,
		trace.WithAttributes(attribute.Int(label.Attempt, pipeline.Attempt(ctx))))
	var held loop.Held[T]
	returned := false
	// Deferred directly, the SDK's End would record a panic's value, which
	// could be a result.
	defer func() {
		if !returned {
			span.SetAttributes(semconv.ErrorTypeKey.String("panic"))
			span.SetStatus(codes.Error, "the call panicked or its goroutine exited")
		}
		span.End()
		held.Discard(next)
	}()
	held.Call(ctx.WithContext(inner), next)
	if span.IsRecording() {
		recordError(ctx, span, pipeline.ErrorOf(ctx, held.Outcome))
	}
	returned = true
	return held.Take()
}

// recordError marks the span as failed, unless err is nil or the call was no longer
// wanted. A call that runs out of time has failed, whoever set the deadline.
func recordError(ctx pipeline.Context, span trace.Span, err error) {
	if err == nil {
		return
	}
	errorType := label.TypeOf(err)
	span.SetAttributes(semconv.ErrorTypeKey.String(validText(errorType)))
	if errorType == label.Canceled || errors.Is(ctx.Err(), context.Canceled) && ctx.IsCancellation(err) {
		return
	}
	span.SetStatus(codes.Error, validText(label.MessageOf(err)))
}
