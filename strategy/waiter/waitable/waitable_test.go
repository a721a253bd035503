package waitable_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/waiter"
	"github.com/holdfast/holdfast/strategy/waiter/waitable"
)

func anHour(o *waiter.Options[any]) { o.MaxWait = time.Hour }

func TestAnErrorThatNoAcceptorNamesFailsAfterOnePoll(t *testing.T) {
	p := build(t, define(t, succeeds, on("retry", `"errorType":"NotFound"`)), nil, anHour)
	for _, cause := range []error{codeError("AccessDenied"), &outcome.TimeoutError{Limit: time.Second}} {
		_, err := p.Execute(t.Context(), func(context.Context) (any, error) { return nil, cause })
		assert.Equal(t, &waiter.FailedError{Attempts: 1, Err: cause}, err)
	}
}

func failsWith(message string) string {
	return fmt.Sprintf(`{"state":"failure","message":%q,"matcher":{%s}}`, message, output("status", "stringEquals", "failed"))
}

func TestAFailureCarriesItsMessageOutsideTheText(t *testing.T) {
	out := object{"status": "failed", "reason": "secret", "events": []any{"secret", 1, "two"}}
	other := `{"state":"failure","message":"'wrong'","matcher":{` + output("length(absent)", "stringEquals", "x") + `}}`
	for path, want := range map[string]string{"reason": "secret", "events": "secret; two", "absent": "", "abs(reason)": ""} {
		var failed *waiter.FailedError
		require.ErrorAs(t, pollOnce(t, define(t, other, failsWith(path), succeeds), nil, out, nil), &failed)
		assert.Equal(t, want, failed.Message, path)
		assert.NotContains(t, failed.Error(), "secret")
		assert.Equal(t, path == "abs(reason)", failed.Err != nil, "only the message's own problem is reported")
	}
}

func TestConcurrentWaitsKeepTheirOwnMessages(t *testing.T) {
	p := build(t, define(t, failsWith("reason"), succeeds), nil, anHour)
	var wg sync.WaitGroup
	for i := range 32 {
		wg.Go(func() {
			_, err := p.Execute(t.Context(), func(context.Context) (any, error) {
				return object{"status": "failed", "reason": strconv.Itoa(i)}, nil
			})
			assert.Equal(t, &waiter.FailedError{Attempts: 1, Message: strconv.Itoa(i)}, err)
		})
	}
	wg.Wait()
}

func TestAWaitThatRunsOutNamesThePathItCouldNotEvaluate(t *testing.T) {
	out := object{"name": "secret", "list": []any{object{"a": "secret"}}}
	for _, path := range []string{"length(absent) > `0`", "abs(name) > `0`", "!sort(list)[]"} {
		synctest.Test(t, func(t *testing.T) {
			p := build(t, define(t, on("success", output(path, "booleanEquals", "true"))), nil, anHour)
			_, err := p.Execute(t.Context(), func(context.Context) (any, error) { return out, nil })
			require.ErrorAs(t, err, new(*waiter.MaxWaitExceededError))
			var problem *waitable.PathError
			require.ErrorAs(t, err, &problem)
			assert.Equal(t, path, problem.Path)
			assert.Contains(t, err.Error(), "could not be evaluated")
			assert.NotContains(t, err.Error(), "secret")
		})
	}
}

func TestAPathThatCannotBeEvaluatedLeavesItToLaterAcceptors(t *testing.T) {
	def := define(t, on("failure", output("length(absent) == `0`", "booleanEquals", "false")), succeeds)
	require.NoError(t, pollOnce(t, def, nil, object{}, nil))
}

func TestAnOutputIsNotReadWithoutAPath(t *testing.T) {
	cyclic := object{}
	cyclic["self"] = cyclic
	assert.Equal(t, "retry", verdict(pollOnce(t, define(t, on("success", `"errorType":"Gone"`)), cyclic, cyclic, nil)))
}

func TestAFailureNeedsNoMessage(t *testing.T) {
	def := define(t, on("failure", output("status", "stringEquals", "failed")), succeeds)
	assert.Equal(t, &waiter.FailedError{Attempts: 1}, pollOnce(t, def, nil, object{"status": "failed"}, nil))
}

func TestOnlyTheFirstBadPathBeforeAMatchIsNamed(t *testing.T) {
	bad := func(path string) string { return on("success", output(path, "booleanEquals", "true")) }
	first, second, matches := bad("abs(a)"), bad("abs(b)"), on("retry", `"success":true`)

	var problem *waitable.PathError
	require.ErrorAs(t, pollOnce(t, define(t, first, second, matches), nil, object{}, nil), &problem)
	assert.Equal(t, "abs(a)", problem.Path)
	assert.Equal(t, &waiter.MaxAttemptsExceededError{Attempts: 1}, pollOnce(t, define(t, matches, first), nil, object{}, nil))
}
