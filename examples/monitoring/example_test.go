package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast"
)

func Example() {
	ctx, internal := context.Background(), http.NewServeMux()
	service, err := holdfast.Open(ctx, holdfast.Options{Name: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = service.Close() }()

	exporter, err := otelprometheus.New()
	if err != nil {
		panic(err)
	}
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter)))
	internal.Handle("/metrics", promhttp.Handler())
	internal.Handle("/debug/holdfast", service.Admin())

	service.Wrap(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	scrape := httptest.NewRecorder()
	internal.ServeHTTP(scrape, httptest.NewRequestWithContext(ctx, http.MethodGet, "/metrics", nil))
	for _, name := range []string{"resilience_pipeline_duration_seconds_count", "resilience_limiter_in_flight"} {
		fmt.Println(name, strings.Contains(scrape.Body.String(), name))
	}
	// Output:
	// resilience_pipeline_duration_seconds_count true
	// resilience_limiter_in_flight true
}
