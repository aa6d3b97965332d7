package main

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/levee/levee"
	"github.com/levee/levee/tier"
)

// timeout bounds one load or one write, with its wait for the database.
const timeout = 10 * time.Second

// Task is a row of the database, a cached value and the API's JSON.
type Task struct {
	ID        int64  `json:"id"`
	UserID    int64  `json:"userId"`
	Title     string `json:"title"`
	Completed bool   `json:"completed"`
}

// listKey holds everything that a list depends on. With neither flag set, the
// list has all of the user's tasks.
type listKey struct {
	UserID             int64
	OnlyDone, OnlyOpen bool
}

func userTag(userID int64) string { return "user:" + strconv.FormatInt(userID, 10) }

// service reads through two loaders, and writes to the store and then invalidates.
// Callers share the cached lists, and must not change them.
type service struct {
	db    *store
	tasks *levee.Loader[int64, Task]
	lists *levee.Loader[listKey, []Task]
}

func newService(ctx context.Context, db *store, shared tier.Tier) (*service, error) {
	tasks, err := levee.NewLoader(levee.LoaderConfig[int64, Task]{
		Name:     "tasks",
		Fetch:    db.task,
		Capacity: 100_000,
		TTL:      time.Minute,

		// Ids that were never issued do not reach the database.
		KnownKeys:      db.ids,
		KnownKeysEvery: time.Minute,

		// The two loaders take at most 8 of the pool's 10 connections, which
		// leaves room for writes however heavy the reads.
		MaxFetches: 3,
		Timeout:    timeout,
		Tier:       shared,
		Logger:     slog.Default(),
	})
	if err != nil {
		return nil, err
	}
	lists, err := levee.NewLoader(levee.LoaderConfig[listKey, []Task]{
		Name:     "lists",
		Fetch:    db.list,
		Capacity: 500_000, // tasks, since lists differ in length
		Weigh:    func(_ listKey, list []Task) int64 { return int64(1 + len(list)) },
		TTL:      time.Minute,

		// One tag covers a user's lists, so a write need not know which filters it affects.
		Tags: func(key listKey) []string { return []string{userTag(key.UserID)} },

		MaxFetches: 5,
		Timeout:    timeout,
		Tier:       shared,
		Logger:     slog.Default(),
	})
	if err != nil {
		return nil, errors.Join(err, tasks.Close())
	}
	if db.fresh && shared != nil { // the tier may remember an earlier database
		logIfLost(errors.Join(tasks.Clear(ctx), lists.Clear(ctx)))
	}
	return &service{db, tasks, lists}, nil
}

func (s *service) close() {
	if err := errors.Join(s.tasks.Close(), s.lists.Close()); err != nil {
		slog.Error("other instances may serve old values until their TTL", "error", err)
	}
}

// write runs one change in a transaction, and then invalidates what it touched.
func (s *service) write(ctx context.Context, change change) (Task, error) {
	// If a client's hanging up could interrupt the commit, the invalidation might come before it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()

	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return Task{}, err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after Commit
	task, formerOwner, err := change(ctx, tx)
	if err != nil {
		return Task{}, err
	}
	err = tx.Commit()

	// Invalidate even if the commit failed: it may be only the reply that was lost.
	// For a new task this drops the negative entry, and tells the Bloom guard.
	tags := []string{userTag(task.UserID)}
	if formerOwner != task.UserID {
		tags = append(tags, userTag(formerOwner))
	}
	logIfLost(errors.Join(s.tasks.Invalidate(ctx, task.ID), s.lists.InvalidateTags(ctx, tags...)))

	if err != nil {
		return Task{}, errors.Join(errCommit, err)
	}
	return task, nil
}

var errCommit = errors.New("the commit was not confirmed, so the change may or may not have been made")

// logIfLost keeps an invalidation's error from failing a write that is committed.
// [levee.ErrPending] needs no line of its own: the invalidation holds on this
// instance, Levee retries it until Redis has it, and the loaders log the outage.
func logIfLost(err error) {
	if err != nil && !errors.Is(err, levee.ErrPending) {
		slog.Error("an invalidation was lost", "error", err)
	}
}
