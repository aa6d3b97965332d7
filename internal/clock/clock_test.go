package clock

import (
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestHorizonIsNeverBehind(t *testing.T) {
	var c Clock
	c.Start()
	for _, pause := range []time.Duration{0, 0, time.Millisecond, 0, 2 * time.Duration(slack), 0} {
		time.Sleep(pause)
		before := c.Now()
		horizon := c.Horizon()
		deadline := c.Deadline(horizon, time.Hour)
		after := c.Now()
		if horizon < before || horizon > after+slack {
			t.Errorf("after a pause of %v the horizon is %d, between readings of %d and %d", pause, horizon, before, after)
		}
		if deadline > After(after, time.Hour) || deadline < After(before-slack, time.Hour) {
			t.Errorf("an hour from between %d and %d is not %d", before, after, deadline)
		}
		if !c.Passed(before) || c.Passed(deadline) {
			t.Error("Passed is wrong")
		}
	}
}

func TestExactInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		c.Start()
		deadline := c.Deadline(c.Horizon(), time.Hour)
		time.Sleep(time.Hour - 1)
		if c.Passed(deadline) {
			t.Error("passed a nanosecond early")
		}
		time.Sleep(time.Nanosecond)
		if !c.Passed(deadline) {
			t.Error("not passed on time")
		}
	})
}

func TestAfterSaturates(t *testing.T) {
	if got := After(2, math.MaxInt64-1); got != Never {
		t.Errorf("got %d, want Never", got)
	}
	if got := After(2, -3); got != -1 {
		t.Errorf("got %d, want -1", got)
	}
}
