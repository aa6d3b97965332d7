// TaskFlow is a task-list service that keeps its database standing with Levee.
//
// Start with service.go, which holds all of the caching. api.go is HTTP, store.go
// is SQL, and this file starts and stops them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/redistier"
	"github.com/levee/levee/tier"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "the address to listen on")
	delay := flag.Duration("query-delay", 0, "time added to each read query, to stand in for a heavy one")
	flag.Parse()
	if flag.NArg() > 0 || *delay < 0 {
		fmt.Fprintln(os.Stderr, "taskflow takes flags only, and --query-delay cannot be negative")
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*addr, os.Getenv("DATABASE_URL"), os.Getenv("REDIS_URL"), *delay); err != nil {
		fmt.Fprintln(os.Stderr, "taskflow:", err)
		os.Exit(1)
	}
}

// run serves until it is told to stop. Then the requests finish, and the rest
// closes in the order that it must: loaders, tier, Redis client, database.
func run(addr, databaseURL, redisURL string, delay time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	source := sqlite(":memory:")
	if databaseURL != "" {
		source = postgres(databaseURL)
	} else if redisURL != "" {
		source = sqlite("taskflow.db") // instances that share a cache must share its origin
	}
	db, err := openStore(ctx, source, delay)
	if err != nil {
		return fmt.Errorf("opening the database: %w", err)
	}
	defer db.Close()

	var shared tier.Tier // nil: this instance is alone
	if redisURL != "" {
		options, err := redis.ParseURL(redisURL)
		if quoting, ok := errors.AsType[*url.Error](err); ok {
			err = quoting.Err // without the URL, which may hold a password
		}
		if err != nil {
			return fmt.Errorf("REDIS_URL: %w", err)
		}
		client := redis.NewClient(options)
		defer client.Close()
		onRedis, err := redistier.New(client, redistier.Config{Prefix: "taskflow"}) // Redis may be down
		if err != nil {
			return err
		}
		defer onRedis.Close()
		shared = onRedis
	}

	svc, err := newService(ctx, db, shared)
	if err != nil {
		return err
	}
	defer svc.close()

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: newHandler(svc), ReadTimeout: timeout, WriteTimeout: 3 * timeout, IdleTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	slog.Info("listening on http://"+listener.Addr().String(), "database", source.driver, "fleet", shared != nil)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	stop() // a second signal ends the process at once
	slog.Info("shutting down")
	grace, cancel := context.WithTimeout(context.Background(), server.WriteTimeout)
	defer cancel()
	return server.Shutdown(grace)
}
