package recipes

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/pipeline"
)

// runUntilSignal serves handler and runs work until SIGTERM, and then lets what has begun finish.
func runUntilSignal(l net.Listener, handler http.Handler, work func(context.Context) error) error {
	signaled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	patient, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	ctx, drain := pipeline.WithDrain(patient)
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 5 * time.Second}
	server.BaseContext = func(net.Listener) context.Context { return pipeline.Underway(ctx) }
	served, worked := make(chan error, 1), make(chan error, 1)
	go func() { served <- server.Serve(l); stop() }()
	go func() { worked <- work(ctx) }()

	<-signaled.Done()
	stop() // A second signal ends the process at once.
	drain()
	defer time.AfterFunc(25*time.Second, giveUp).Stop() // Kubernetes kills after 30 s.
	err := errors.Join(server.Shutdown(patient), <-worked)
	if failure := <-served; !errors.Is(failure, http.ErrServerClosed) {
		return errors.Join(err, failure)
	}
	return err
}
