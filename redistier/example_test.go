package redistier_test

import (
	"context"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee"
	"github.com/levee/levee/redistier"
)

func ExampleNew() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()

	shared, err := redistier.New(client, redistier.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer shared.Close()

	// Every instance with this Name shares each fetch and hears each invalidation.
	names, err := levee.NewLoader(levee.LoaderConfig[int, string]{
		Name:     "names",
		Fetch:    func(context.Context, int) (string, error) { return "from the origin", nil },
		Capacity: 10_000,
		TTL:      time.Minute,
		Tier:     shared,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer names.Close()

	log.Println(names.Load(context.Background(), 7))
}
