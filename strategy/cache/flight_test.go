package cache_test

import (
	"context"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/retry"
)

func TestConcurrentCallersShareOneCallAndItsError(t *testing.T) {
	for _, want := range []error{nil, errDown} {
		bubble(t, func(t *testing.T, dep *dependency) {
			p := cached(cache.Options[int]{Key: keyOf})
			var callers []<-chan answer
			for range 100 {
				callers = append(callers, start(t.Context(), p, dep.after(time.Second, 0, want)))
			}
			for _, c := range callers {
				assert.Equal(t, want, (<-c).err)
			}
			assert.EqualValues(t, 1, dep.calls.Load())
			ask(t.Context(), p, dep.gives(2)).is(t, 2, cache.SourceMiss)
		})
	}
}

func TestAFollowerLeavesAtItsOwnDeadline(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		leader := start(t.Context(), p, dep.after(5*time.Second, 1, nil))
		hurried := ask(within(t, time.Second), p, dep.gives(2))
		require.ErrorIs(t, hurried.err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, hurried.took)
		ask(t.Context(), p, dep.gives(3)).is(t, 1, cache.SourceShared)
		(<-leader).is(t, 1, cache.SourceMiss)
	})
}

func TestTheMostPatientFollowerTakesOverFromALeaderWhoLeaves(t *testing.T) {
	for name, leave := range map[string]func(*testing.T, *dependency) (context.Context, operation){
		"deadline": func(t *testing.T, dep *dependency) (context.Context, operation) {
			return within(t, time.Second), dep.hangs()
		},
		"cancellation": func(t *testing.T, dep *dependency) (context.Context, operation) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, cancel)
			return ctx, dep.hangs()
		},
		"a cancellation of its own": func(t *testing.T, dep *dependency) (context.Context, operation) {
			return t.Context(), dep.after(time.Second, 0, context.Canceled)
		},
		"no time to retry": func(t *testing.T, dep *dependency) (context.Context, operation) {
			return within(t, 1050*time.Millisecond), dep.after(time.Second, 0, errDown)
		},
		"a deadline that it passed on": func(t *testing.T, dep *dependency) (context.Context, operation) {
			return within(t, 1010*time.Millisecond), dep.after(time.Second, 0, retry.Permanent(os.ErrDeadlineExceeded))
		},
		"panic": func(t *testing.T, _ *dependency) (context.Context, operation) {
			return t.Context(), func(context.Context) (int, error) { time.Sleep(time.Second); panic("boom") }
		},
		"Goexit": func(t *testing.T, _ *dependency) (context.Context, operation) {
			return t.Context(), func(context.Context) (int, error) { time.Sleep(time.Second); runtime.Goexit(); return 0, nil }
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, dep *dependency) {
				p := cached(options(), retry.New(retry.Options[int]{MaxRetryAttempts: 1, Delay: time.Second, GiveUpEarly: true}))
				ctx, op := leave(t, dep)
				leader := start(ctx, p, op)
				short := start(within(t, 2*time.Second), p, dep.after(2*time.Second, 2, nil))
				long := start(within(t, time.Minute), p, dep.after(2*time.Second, 3, nil))
				middle := start(within(t, 4*time.Second), p, dep.after(2*time.Second, 4, nil))

				if a, returned := <-leader; returned {
					assert.Equal(t, time.Second, a.took)
					assert.True(t, a.err != nil || a.panicked == "boom")
				}
				require.ErrorIs(t, (<-short).err, context.DeadlineExceeded)
				(<-long).is(t, 3, cache.SourceMiss)
				(<-middle).is(t, 3, cache.SourceShared)
			})
		})
	}
}

func TestOneCallThatHangsDoesNotTakeItsKeyForGood(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		slow, follower := start(t.Context(), p, dep.after(40*time.Second, 1, nil)), start(t.Context(), p, dep.gives(2))
		time.Sleep(30 * time.Second)

		ask(t.Context(), p, dep.gives(3)).is(t, 3, cache.SourceMiss)
		assert.Equal(t, 30*time.Second, (<-follower).is(t, 3, cache.SourceHit).took)
		(<-slow).is(t, 1, cache.SourceMiss)
		ask(t.Context(), p, dep.gives(4)).is(t, 3, cache.SourceHit)
	})
}

func TestCallersWhoCancelDoNotStarveAPatientOne(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p, op := cached(options()), dep.after(200*time.Millisecond, 1, nil)
		var patient <-chan answer
		for i := range 100 {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(150*time.Millisecond, cancel)
			if start(ctx, p, op); i == 5 {
				patient = start(within(t, time.Second), p, op)
			}
			time.Sleep(20 * time.Millisecond)
		}
		assert.Less(t, (<-patient).is(t, 1, cache.SourceMiss).took, 500*time.Millisecond)
	})
}

func TestTheErrorOfAWriteIsNotShared(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		leader := start(t.Context(), p, func(ctx context.Context) (int, error) {
			pipeline.SetRepeatable(ctx, false)
			return dep.after(time.Second, 0, errDown)(ctx)
		})
		ask(t.Context(), p, dep.gives(2)).is(t, 2, cache.SourceMiss)
		assert.Equal(t, errDown, (<-leader).err)
	})
}

func TestACallForTheSameValueFromWithinDoesNotWaitForItself(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		ask(t.Context(), p, func(ctx context.Context) (int, error) {
			return p.Execute(keyName.With(ctx, "other"), func(ctx context.Context) (int, error) {
				return p.Execute(keyName.With(ctx, "k"), dep.gives(1))
			})
		}).is(t, 1, cache.SourceMiss)
	})
}

func TestTheResultOfAWriteIsNeitherSharedNorStored(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		write := func(n int) operation {
			return func(ctx context.Context) (int, error) {
				pipeline.SetRepeatable(ctx, false)
				return dep.after(time.Second, n, nil)(ctx)
			}
		}
		for n, c := range []<-chan answer{start(t.Context(), p, write(0)), start(t.Context(), p, write(1)), start(t.Context(), p, write(2))} {
			assert.LessOrEqual(t, (<-c).is(t, n, cache.SourceMiss).took, 2*time.Second)
		}
		ask(t.Context(), p, write(3)).is(t, 3, cache.SourceMiss)
	})
}
