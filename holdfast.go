package holdfast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/admin"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

const (
	// idleConnsPerHost replaces net/http's 2, with which a busy client dials for most requests.
	idleConnsPerHost = 100
	idleConns        = 1_000
	// closeTimeout bounds the wait of Close for a load and for the refreshes of caches.
	closeTimeout = 5 * time.Second
)

// Options configure a [Service]. The zero value is the recommended defaults.
type Options struct {
	// Name begins the names of the default pipelines, NAME.client and NAME.server. Empty means "holdfast".
	Name string
	// File is the path of a configuration file, which is followed until Close. Empty means none.
	File string
	// Base sends each attempt. Nil means a copy of [http.DefaultTransport] that keeps 100 idle connections for each host.
	Base http.RoundTripper
	// Logger gets the events. Nil means [slog.Default].
	Logger *slog.Logger
	// Listeners get them too.
	Listeners []telemetry.Listener
	// Entries are the functions, strategies and pipelines that the file may name.
	Entries []registry.Entry
	// Authorize approves each use of the status page's controls. Without it, the page is read-only.
	Authorize func(*http.Request) bool
}

// Service is the resilience of one program. It is safe for concurrent use. Make one with [Open].
type Service struct {
	name      string
	listeners []telemetry.Listener
	registry  *registry.Registry
	client    *http.Client
	page      http.Handler

	// These serve what the file gives no pipeline. They outlast its loads.
	clientStack *pipeline.Pipeline[*http.Response]
	serverLimit *pipeline.Pipeline[any]
	fallback    *resilienthttp.Transport

	wired atomic.Pointer[wiring]
	close func() error

	mu    sync.Mutex
	shown []admin.Source
	parts sync.Map // from a key of ShowOnce to the function that returns its source
}

// Open loads the file, if there is one, and starts to follow it. The error of a bad file is a
// [*registry.FileError]. Ctx bounds only Open itself, and gives its values to the events of later loads.
func Open(ctx context.Context, opts Options) (*Service, error) {
	if ctx == nil {
		return nil, errors.New("holdfast: the context is nil")
	}
	s, err := newService(opts)
	if err != nil {
		return nil, fmt.Errorf("holdfast: %w", err)
	}
	path, err := s.load(ctx, opts.File)
	if err != nil {
		return nil, fmt.Errorf("holdfast: %w", err)
	}
	ctx = context.WithoutCancel(ctx)
	following, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if path != "" {
			s.registry.Follow(following, path)
		}
	}()
	s.close = sync.OnceValue(func() error {
		stop()
		defer s.client.CloseIdleConnections()
		closing, cancel := context.WithTimeout(ctx, closeTimeout)
		defer cancel()
		select {
		case <-stopped:
		case <-closing.Done(): // A listener of a load is stuck, or is the one that has called Close.
		}
		s.Snapshot().ReleaseAll(closing, "the service has closed") // Each has a timer.
		return s.registry.Shutdown(closing)
	})
	return s, nil
}

func newService(opts Options) (*Service, error) {
	otel, err := otelpipeline.NewListener(otelpipeline.Options{})
	if err != nil {
		return nil, err
	}
	history := admin.NewHistory()
	s := &Service{name: cmp.Or(opts.Name, "holdfast")}
	s.listeners = slices.Concat(opts.Listeners, []telemetry.Listener{otel, telemetry.NewSlogListener(opts.Logger), history})
	if usual, ok := http.DefaultTransport.(*http.Transport); ok && opts.Base == nil {
		own := usual.Clone()
		own.MaxIdleConns, own.MaxIdleConnsPerHost = idleConns, idleConnsPerHost
		opts.Base = own
	}
	s.client = &http.Client{Transport: router{s}}

	// As entries, the default pipelines keep their names to themselves.
	client, server := s.PipelineOptions("client").Name, s.PipelineOptions("server").Name
	s.registry, err = registry.New(pipeline.Options{Name: s.name, Listeners: s.listeners}, append(slices.Clone(opts.Entries),
		registry.Pipeline(client, standard.New(resilienthttp.StandardDefaults())), //nolint:bodyclose // only a type argument
		registry.Pipeline(server, limiter.New(limiter.Options[any]{Limiter: resilienthttp.ServerDefaults().Limiter})),
	)...)
	if err != nil {
		return nil, err
	}
	s.clientStack = pipeline.Must(Pipeline[*http.Response](s, client)) //nolint:bodyclose // only a type argument
	s.serverLimit = pipeline.Must(Pipeline[any](s, server))
	s.fallback, err = resilienthttp.NewTransport(resilienthttp.Options{Base: opts.Base, Pipeline: s.clientStack})
	if err != nil {
		return nil, err
	}
	s.page, err = admin.NewHandler(admin.Options{History: history, Controls: opts.Authorize != nil, Authorize: opts.Authorize}, s)
	return s, err
}

// load returns the path to follow, which stays right if the program changes its directory.
func (s *Service) load(ctx context.Context, file string) (path string, err error) {
	if file == "" {
		return "", nil
	}
	path, err = filepath.Abs(file)
	if err != nil {
		return "", err
	}
	return path, s.registry.LoadFile(ctx, path)
}

// Close stops following the file and DNS, ends the holds and the refreshes of caches, and closes idle
// connections. Calls in flight finish, and later ones run on the last file. It may be called again.
func (s *Service) Close() error { return s.close() }

// Admin returns the status page, to mount under any path. Anyone who can reach it can read it.
func (s *Service) Admin() http.Handler { return s.page }

// Registry returns the registry of the file, as for feeding a pool or settling a quota.
func (s *Service) Registry() *registry.Registry { return s.registry }

// Pipeline returns the named pipeline of the file or of the entries. It follows the file, which from then on
// may not drop it. Call it once and keep the result.
func Pipeline[T any](s *Service, name string) (*pipeline.Pipeline[T], error) {
	return registry.Get(s.registry, name, registry.Handling[T]{})
}

// PipelineOptions returns the options with which a pipeline of your own reports as the service's do. Its name follows the service's, after a dot.
func (s *Service) PipelineOptions(name string) pipeline.Options {
	return pipeline.Options{Name: s.name + "." + name, Listeners: slices.Clone(s.listeners)}
}

// Show adds a pipeline or an adapter of your own to the status page, for as long as the service lasts.
func (s *Service) Show(source admin.Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shown = append(s.shown, source)
}

// ShowOnce builds and shows a source at the first call with a key, and returns that one from then on. It lets an
// adapter share a pipeline among its uses. The key must be comparable, and of your own type, as for a context.
func (s *Service) ShowOnce(key any, build func() admin.Source) admin.Source {
	part, _ := s.parts.LoadOrStore(key, sync.OnceValue(func() admin.Source {
		source := build()
		s.Show(source)
		return source
	}))
	return part.(func() admin.Source)()
}

// Snapshot returns all that the status page shows.
func (s *Service) Snapshot() inspect.Snapshot {
	s.mu.Lock()
	shown := s.shown
	s.mu.Unlock()
	all := s.registry.Snapshot()
	all.Routes = s.withDefaults(all.Routes)
	for _, source := range shown {
		part := source.Snapshot()
		all.Pipelines = append(all.Pipelines, part.Pipelines...)
		all.Routes = append(all.Routes, part.Routes...)
		all.Loads = append(all.Loads, part.Loads...)
	}
	return all
}

// withDefaults adds the default pipelines to the file's routes, wherever those name none.
func (s *Service) withDefaults(routes []inspect.Route) []inspect.Route {
	for _, rest := range []inspect.Route{{Pipeline: s.name + ".client"}, {Pipeline: s.name + ".server", Server: true}} {
		for i, r := range routes {
			if r.Server == rest.Server && r.Pipeline == "" && !r.Exempt {
				routes[i].Pipeline = rest.Pipeline
			}
		}
		if !slices.ContainsFunc(routes, func(r inspect.Route) bool { return r.Server == rest.Server && r.Pattern == "" }) {
			routes = append(routes, rest)
		}
	}
	return routes
}
