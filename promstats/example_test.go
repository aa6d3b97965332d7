package promstats_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/levee/levee"
	"github.com/levee/levee/promstats"
)

func ExampleNewLoaderCollector() {
	names, err := levee.NewLoader(levee.LoaderConfig[int, string]{
		Name:     "names",
		Capacity: 1000,
		TTL:      time.Minute,
		Fetch:    func(_ context.Context, id int) (string, error) { return fmt.Sprint("user ", id), nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer names.Close()
	registry := prometheus.NewRegistry() // serve it with promhttp.HandlerFor
	registry.MustRegister(promstats.NewLoaderCollector(names))

	if _, err := names.Load(context.Background(), 7); err != nil {
		log.Fatal(err)
	}
	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "levee_fetches_total" {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetCounter().GetValue())
		}
	}
	// Output: levee_fetches_total 1
}
