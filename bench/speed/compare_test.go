package speed

import (
	"context"
	"errors"
	"testing"
)

const (
	retries = 3
	answer  = 4242 // Go puts a number below 256 in an interface without allocating.
)

var errFlaky = errors.New("flaky")

type operation = func(context.Context) (int, error)

// library runs an operation. It takes the context anew each time, as a request
// handler would.
type library struct {
	name string
	run  func(context.Context, operation) (int, error)
}

// work makes the operation of one goroutine.
type work func() operation

func succeeds() operation { return func(context.Context) (int, error) { return answer, nil } }

func failsTwice() operation {
	calls := 0
	return func(context.Context) (int, error) {
		if calls++; calls%3 != 0 {
			return 0, errFlaky
		}
		return answer, nil
	}
}

func callsDone() operation {
	return func(ctx context.Context) (int, error) {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		default:
			return answer, nil
		}
	}
}

// compare times each library on one goroutine, and then on all cores.
func compare(b *testing.B, w work, libs ...library) {
	b.Helper()
	for _, l := range libs {
		b.Run("mode=serial/lib="+l.name, func(b *testing.B) { l.serial(b, w) })
	}
	for _, l := range libs {
		b.Run("mode=parallel/lib="+l.name, func(b *testing.B) { l.parallel(b, w) })
	}
}

func (l library) parallel(b *testing.B, w work) {
	b.Helper()
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		for op := w(); pb.Next(); {
			if got, err := l.run(ctx, op); got != answer || err != nil {
				b.Errorf("got %d, %v; want %d, nil", got, err, answer)
			}
		}
	})
}

func (l library) serial(b *testing.B, w work) {
	b.Helper()
	b.ReportAllocs()
	ctx, op := b.Context(), w()
	for b.Loop() {
		if got, err := l.run(ctx, op); got != answer || err != nil {
			b.Fatalf("got %d, %v; want %d, nil", got, err, answer)
		}
	}
}
