package crew_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee/internal/crew"
)

// A bubble fails if it ends with a goroutine still waiting for a job.
func TestCrewRunsJobsAtOnceAndLeaves(t *testing.T) {
	for name, end := range map[string]func(*crew.Crew[time.Duration]){
		"when quiet":   func(*crew.Crew[time.Duration]) { time.Sleep(10 * time.Millisecond) },
		"when retired": (*crew.Crew[time.Duration]).Retire,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var jobs sync.WaitGroup
				c := crew.New(func(d *time.Duration) {
					defer jobs.Done()
					time.Sleep(*d)
				})
				began := time.Now()
				for round := range 100 {
					for range 1 + round%7 {
						jobs.Add(1)
						c.Go(new(time.Millisecond))
					}
					jobs.Wait()
				}
				if took := time.Since(began); took != 100*time.Millisecond {
					t.Errorf("100 rounds of 1 ms took %v", took)
				}
				synctest.Wait()
				end(c)
			})
		})
	}
}
