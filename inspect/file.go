package inspect

import "time"

// Load is how the loads of one configuration file have gone.
type Load struct {
	// Path is that of the last load, and empty if that was not from a file.
	Path string `json:"path,omitempty"`
	// Loaded is when the configuration in force was loaded. It is zero if no load has succeeded.
	Loaded time.Time `json:"loaded,omitzero"`
	// Failed and Error say when and why the last load failed. They are zero if it did not.
	Failed time.Time `json:"failed,omitzero"`
	Error  string    `json:"error,omitempty"`
}

// Route says which pipeline gets the requests that match a pattern of a configuration file.
type Route struct {
	// Server says that the requests come in. Otherwise a client sends them.
	Server bool `json:"server,omitempty"`
	// Pattern is empty for the requests that match no other.
	Pattern string `json:"pattern"`
	// Pipeline is empty for an exempt route, and for a default that the source does not know.
	Pipeline string `json:"pipeline,omitempty"`
	Exempt   bool   `json:"exempt,omitempty"`
	Priority string `json:"priority,omitempty"`
}
