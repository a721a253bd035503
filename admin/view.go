package admin

import (
	"encoding/json"
	"math"
	"time"

	"github.com/holdfast/holdfast/inspect"
)

// report is the answer to a GET, for the template and as JSON. Every text in it is fit to show.
// Its types repeat the fields of package inspect, so that a field added there stays out until it
// has been through handler.show.
type report struct {
	Time      time.Time      `json:"time"`
	Controls  bool           `json:"controls"`
	Problems  []string       `json:"problems,omitempty"`
	Counts    healthCounts   `json:"counts"`
	Holds     []holdView     `json:"holds"`
	Pipelines []pipelineView `json:"pipelines"`
	Routes    []routeView    `json:"routes,omitempty"`
	Loads     []inspect.Load `json:"loads,omitempty"`
	// Events are the reloads of registries, and the events of pipelines that no source has.
	Events []eventView `json:"events,omitempty"`

	Query      query `json:"-"`
	HasHistory bool  `json:"-"`
}

// healthCounts are the numbers of pipelines, whatever the query.
type healthCounts struct {
	Failing  int `json:"failing"`
	Degraded int `json:"degraded"`
	Healthy  int `json:"healthy"`
}

// target names a pipeline, or one of its states.
type target struct {
	ID       string `json:"id"`
	Pipeline string `json:"pipeline"`
	Instance string `json:"instance,omitempty"`
	Source   int    `json:"source"`
	Layer    string `json:"layer,omitempty"`
	Key      string `json:"key,omitempty"`
}

type holdView struct {
	target
	inspect.Hold
	Left time.Duration `json:"left_ns,omitempty"`
	Seen string        `json:"seen"`
}

type pipelineView struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Instance string `json:"instance,omitempty"`
	Source   int    `json:"source"`
	assessment
	Layers   []layerView       `json:"layers"`
	Warnings []inspect.Warning `json:"warnings,omitempty"`
	Bounds   inspect.Bounds    `json:"bounds"`
	Hold     *inspect.Hold     `json:"hold,omitempty"`
	Seen     string            `json:"seen"`
	History  *historyView      `json:"history,omitempty"`

	// SharesName says that another pipeline has the same name and instance, and so the same history.
	SharesName bool `json:"-"`
	// Serves says that it admits a server's requests.
	Serves bool `json:"-"`
	// Control is nil unless it has retries to turn off.
	Control *controlView `json:"-"`
}

type layerView struct {
	Name     string            `json:"name"`
	Kind     string            `json:"kind"`
	Summary  string            `json:"summary,omitempty"`
	Settings []inspect.Setting `json:"settings,omitempty"`
	DryRun   bool              `json:"dry_run,omitempty"`
	// Total counts the layer's states, and Matched those that pass the filter. States are a page of those.
	Total   int         `json:"total"`
	Matched int         `json:"matched"`
	States  []stateView `json:"states,omitempty"`

	// Position counts from 1, at the outermost layer.
	Position int `json:"-"`
}

type stateView struct {
	ID       string           `json:"id"`
	Kind     string           `json:"kind"`
	Key      string           `json:"key"`
	Status   string           `json:"status"`
	Health   inspect.Health   `json:"health"`
	Reason   string           `json:"reason,omitempty"`
	Readings []readingView    `json:"readings,omitempty"`
	Hold     *inspect.Hold    `json:"hold,omitempty"`
	Actions  []inspect.Action `json:"actions,omitempty"`
	// Altered says that Key is not the real key, so a command must use ID.
	Altered bool `json:"key_altered,omitempty"`
	// Seen is what a command sends to say that it is meant for this hold, or for none.
	Seen string `json:"seen,omitempty"`

	// Control is nil if it has no actions.
	Control *controlView `json:"-"`
}

// controlView is a button, and what its form starts from.
type controlView struct {
	ID, Label, Seen string
	Actions         []inspect.Action
	// Effect says which calls a hold would touch.
	Effect string
	Hold   *inspect.Hold
	Left   time.Duration
}

type readingView struct {
	Name  string `json:"name"`
	Value number `json:"value"`
}

// number is null in JSON if it is not finite, where a float64 would fail the whole answer.
type number float64

func (n number) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(n)) || math.IsInf(float64(n), 0) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(n))
}

type historyView struct {
	Total interval `json:"total"`
	// Intervals are the oldest first, and the lists of events the latest first.
	Intervals []interval  `json:"intervals"`
	Changes   []eventView `json:"changes"`
	Refusals  []eventView `json:"refusals"`
}

type eventView struct {
	Name string `json:"name"`
	// What is the name in plain words.
	What     string    `json:"what"`
	Pipeline string    `json:"pipeline,omitempty"`
	Instance string    `json:"instance,omitempty"`
	Layer    string    `json:"layer,omitempty"`
	Key      string    `json:"key,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Error    string    `json:"error,omitempty"`
	Count    int64     `json:"count"`
	First    time.Time `json:"first"`
	Last     time.Time `json:"last"`

	Age time.Duration `json:"-"`
}
