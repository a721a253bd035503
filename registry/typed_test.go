package registry

import (
	"context"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
)

// setFunctions gives every function and pointer in the struct v a value.
func setFunctions(v reflect.Value) {
	for _, field := range v.Fields() {
		switch field.Kind() {
		case reflect.Func:
			field.Set(reflect.MakeFunc(field.Type(), func([]reflect.Value) []reflect.Value { return nil }))
		case reflect.Pointer:
			field.Set(reflect.New(field.Type().Elem()))
		default:
		}
	}
}

func checkRetype[From, To any](t *testing.T) {
	t.Helper()
	from := new(From)
	setFunctions(reflect.ValueOf(from).Elem())
	for field, v := range reflect.ValueOf(retype[int, To](from)).Elem().Fields() {
		assert.Equal(t, reflect.ValueOf(from).Elem().FieldByIndex(field.Index).IsZero(), v.IsZero(), field.Name)
	}
}

// A new option with a type parameter needs a case in retypeField.
func TestEveryOptionCanBeRetyped(t *testing.T) {
	checkRetype[retry.Options[any], retry.Options[int]](t)
	checkRetype[breaker.Options[any], breaker.Options[int]](t)
	checkRetype[balancer.Options[any], balancer.Options[int]](t)
	checkRetype[standard.Options[any], standard.Options[int]](t)
}

func TestAHandleAllocatesAsMuchAsCode(t *testing.T) {
	r, err := New(pipeline.Options{})
	require.NoError(t, err)
	require.NoError(t, r.Load(t.Context(), []byte("{version: 1, pipelines: {p: [standard: {}]}}")))
	allocs := func(p *pipeline.Pipeline[int]) float64 {
		return testing.AllocsPerRun(100, func() {
			_, _ = p.Execute(t.Context(), func(context.Context) (int, error) { return 4242, nil })
		})
	}
	inCode := pipeline.Must(pipeline.New(pipeline.Options{}, standard.New(standard.Defaults[int]())))
	assert.InDelta(t, allocs(inCode), allocs(pipeline.Must(Get(r, "p", Handling[int]{}))), 0)
}

func TestLayersAroundAFallbackSeeItsValueAsItIs(t *testing.T) {
	r, err := New(pipeline.Options{}, Func[int]("number", func(predicate.Arguments[int]) (int, error) { return 1, nil }))
	require.NoError(t, err)
	require.NoError(t, r.Load(t.Context(), []byte("{version: 1, pipelines: {p: [retry: {delay: 0s}, fallback: {action: number}, timeout: {}]}}")))

	calls := 0
	_, err = pipeline.Must(Get(r, "p", Handling[string]{})).Execute(t.Context(), func(context.Context) (string, error) {
		calls++
		return "", assert.AnError
	})
	require.ErrorContains(t, err, "a strategy returned a int")
	assert.Equal(t, 1, calls, "the wrong type is no failure of the dependency")
}
