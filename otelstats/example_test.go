package otelstats_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/levee/levee"
	"github.com/levee/levee/otelstats"
)

func ExampleRegisterLoader() {
	names, err := levee.NewLoader(levee.LoaderConfig[int, string]{
		Name:     "names",
		Capacity: 1000,
		TTL:      time.Minute,
		Fetch:    func(_ context.Context, id int) (string, error) { return fmt.Sprint("user ", id), nil },
		Context:  otelstats.Context, // the fetch joins its caller's trace
	})
	if err != nil {
		log.Fatal(err)
	}
	defer names.Close()
	reader := metric.NewManualReader() // a service would use an exporter's
	unregister, err := otelstats.RegisterLoader(metric.NewMeterProvider(metric.WithReader(reader)), names)
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	if _, err := names.Load(ctx, 7); err != nil {
		log.Fatal(err)
	}
	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		log.Fatal(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "levee.fetches" {
			fmt.Println(m.Name, m.Data.(metricdata.Sum[int64]).DataPoints[0].Value)
		}
	}
	if err := unregister(); err != nil {
		log.Fatal(err)
	}
	// Output: levee.fetches 1
}
