//go:build linux || darwin

package levee_test

import (
	"bytes"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// A child stops itself in the midst of reading, with a time that it has just
// read, and is woken once its entries have expired.
func TestCacheExpiresWhileTheProcessIsPaused(t *testing.T) {
	const life, childMark = 150 * time.Millisecond, "LEVEE_TEST_PAUSED_CHILD"
	if os.Getenv(childMark) != "" {
		caches := cacheWithEveryLife(t, life)
		written := time.Now()
		for stopped := false; !stopped || time.Since(written) < life; stopped = true {
			for _, c := range caches {
				c.Peek(0)
			}
			if !stopped {
				cacheSignal(t, os.Getpid(), syscall.SIGSTOP)
			}
		}
		cacheWantAllExpired(t, caches)
		return
	}

	var output bytes.Buffer
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childMark+"=1", "GORACE=atexit_sleep_ms=0")
	child.Stdout, child.Stderr = &output, &output
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(child.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil || status.Exited() {
		_ = child.Wait()
		t.Fatalf("the child did not stop: %v\n%s", err, &output)
	}
	time.Sleep(life)
	cacheSignal(t, child.Process.Pid, syscall.SIGCONT)
	if err := child.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
}

func cacheSignal(t *testing.T, pid int, signal syscall.Signal) {
	if err := syscall.Kill(pid, signal); err != nil {
		t.Fatal(err)
	}
}
