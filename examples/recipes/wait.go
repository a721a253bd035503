package recipes

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/waiter"
)

var jobs = pipeline.Must(pipeline.New(pipeline.Options{}, waiter.New(waiter.Options[string]{
	MinDelay: time.Second, MaxDelay: 30 * time.Second, MaxWait: 10 * time.Minute,
	Acceptors: []waiter.Acceptor[string]{
		{State: waiter.Success, Matcher: predicate.Results(func(s string) bool { return s == "done" })},
		{State: waiter.Failure, Matcher: predicate.Results(func(s string) bool { return s == "failed" })},
		{State: waiter.Failure, Matcher: predicate.Failures[string]()},
	},
}), retry.New(retry.Defaults[string]())))

func waitForJob(ctx context.Context, status func(context.Context) (string, error)) (string, error) {
	return jobs.Execute(ctx, status)
}
