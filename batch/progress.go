package batch

import (
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/telemetry"
)

// Names of the events of a batch, beside [telemetry.OnRetry].
const (
	// OnBatchProgress comes at most once a second, and at the end with the batch's error. Its attributes
	// are batch.done, batch.failed and batch.waiting. It is Information, or Error if it has an error.
	OnBatchProgress = "OnBatchProgress"
	// OnBatchPaused says that there seems to be an outage, with the same attributes. It is Warning.
	OnBatchPaused = "OnBatchPaused"
	// OnBatchResumed follows that, with the same attributes. It is Information.
	OnBatchResumed = "OnBatchResumed"
	// OnItemFailed says that an item is given up, unless for a stop. Its attribute is batch.index. It is Error.
	OnItemFailed = "OnItemFailed"
)

const (
	eventSource      = "batch"
	progressInterval = time.Second
)

// Progress counts the items of a batch so far.
type Progress struct {
	// Done have succeeded, and Failed are among the failures.
	Done, Failed int
	// Waiting have been read and are unfinished, whether queued, in flight or between attempts.
	Waiting int
	// Paused says that there seems to be an outage, so that the batch only probes.
	Paused bool
}

func (s *scheduler[T]) progress() Progress {
	outage := s.reason == nil && s.held() > 0 && s.evidence.alarmed() && s.probing.count > falseAlarm
	return Progress{Done: s.tally.done, Failed: len(s.tally.failures), Waiting: s.held(), Paused: outage}
}

// announce tells the hook and the listeners of items that have finished, and of a pause.
func (s *scheduler[T]) announce() {
	p, before := s.progress(), s.tally.told
	if p.Done == before.Done && p.Failed == before.Failed && p.Paused == before.Paused {
		return
	}
	s.tell(p)
	switch {
	case !s.env.Listening():
	case p.Paused && !before.Paused:
		s.reportProgress(telemetry.Event{Name: OnBatchPaused, Class: telemetry.ClassChange, Severity: telemetry.Warning, Reason: "calls keep failing, and none succeeds"})
	case before.Paused && p.Done > before.Done && !p.Paused:
		s.reportProgress(telemetry.Event{Name: OnBatchResumed, Class: telemetry.ClassChange, Severity: telemetry.Information, Reason: "a probe has succeeded"})
	case s.now().Sub(s.tally.loggedAt) >= progressInterval:
		s.tally.loggedAt = s.now()
		s.reportProgress(telemetry.Event{Name: OnBatchProgress, Class: telemetry.ClassDetail, Severity: telemetry.Information})
	}
}

func (s *scheduler[T]) announceEnd(err error) {
	if p := s.progress(); p != s.tally.told {
		s.tell(p)
	}
	e := telemetry.Event{Name: OnBatchProgress, Class: telemetry.ClassDetail, Severity: telemetry.Information, Err: err}
	if err != nil {
		e.Class, e.Severity = telemetry.ClassNotice, telemetry.Error
	}
	s.reportProgress(e)
}

func (s *scheduler[T]) tell(p Progress) {
	s.tally.told = p
	if s.opts.OnProgress != nil {
		s.opts.OnProgress(s.ctx, p)
	}
}

func (s *scheduler[T]) reportProgress(e telemetry.Event) {
	p := s.tally.told
	e.Attrs = []slog.Attr{slog.Int("batch.done", p.Done), slog.Int("batch.failed", p.Failed), slog.Int("batch.waiting", p.Waiting)}
	s.report(e)
}

func (s *scheduler[T]) reportRetry(j *job[T], delay time.Duration) {
	s.report(telemetry.Event{
		Name: telemetry.OnRetry, Class: telemetry.ClassRetry, Severity: telemetry.Warning,
		Attempt: max(j.calls-1, 0), Handled: true, Delay: delay, Err: j.items[0].err,
	})
}

func (s *scheduler[T]) reportFailure(f Failure[T]) {
	s.report(telemetry.Event{
		Name: OnItemFailed, Class: telemetry.ClassNotice, Severity: telemetry.Error,
		Attempt: max(f.Attempts-1, 0), Err: f.Err, Attrs: []slog.Attr{slog.Int("batch.index", f.Index)},
	})
}

func (s *scheduler[T]) report(e telemetry.Event) {
	e.Source.Strategy = eventSource
	s.env.Report(e)
}
