package admin_test

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/holdfast/holdfast/admin"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
)

func Example() {
	mux := http.NewServeMux()
	isOperator := func(r *http.Request) bool {
		return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer example")) == 1
	}

	history := admin.NewHistory()
	payments := pipeline.Must(pipeline.New(
		pipeline.Options{Name: "payments", Listeners: []telemetry.Listener{history}},
		standard.New(standard.Defaults[string]()),
	))
	page, err := admin.NewHandler(admin.Options{History: history, Controls: true, Authorize: isOperator}, payments)
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/debug/holdfast", page)

	// An operator holds the circuit open, as the page or curl would.
	form := strings.NewReader("action=hold_open&pipeline=payments&for=15m&note=bad+deploy")
	req := httptest.NewRequestWithContext(context.Background(), http.MethodPost, "/debug/holdfast", form)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Authorization", "Bearer example")
	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, req)
	fmt.Print(answer.Body)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, err = payments.Execute(ctx, func(context.Context) (string, error) { return "paid", nil })
	fmt.Println("refused:", errors.Is(err, outcome.ErrRejected))
	// Output:
	// payments: held open for 15m
	// refused: true
}

// Code can read and steer what the page does, with no handler.
func Example_snapshot() {
	ctx := context.Background()
	payments := pipeline.Must(pipeline.New(pipeline.Options{Name: "payments"}, breaker.New(breaker.Defaults[string]())))

	p := payments.Snapshot().Pipelines[0]
	for _, layer := range p.Layers {
		for _, state := range layer.States {
			fmt.Printf("%s %q is %s\n", layer.Name, state.Key, state.Status)
		}
	}
	err := p.Apply(ctx, inspect.Command{Action: inspect.HoldOpen, For: time.Minute})

	fmt.Println(payments.Snapshot().Pipelines[0].Health(), err)
	// Output:
	// breaker "" is closed
	// failing <nil>
}
