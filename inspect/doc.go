// Package inspect describes running pipelines: their layers, settings, warnings and live state.
//
// A pipeline, a registry and each adapter have a method that returns a [Snapshot]. It needs no
// listener, and costs calls nothing until it is taken. [Pipeline.Apply] steers what a snapshot
// shows, and package admin serves both over HTTP.
//
// A strategy of your own appears with its name and kind. To show more, make it an [Inspector].
package inspect
