package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// progress says how far a run has got, once it has lasted a second: on one line
// that is rewritten in a terminal, and on a new line now and then in a log.
type progress struct {
	out      io.Writer
	terminal bool

	mu      sync.Mutex
	timer   *time.Timer // nil once stopped
	doing   string
	done    *atomic.Int64
	total   int64 // 0: not known
	written int   // the width of the line on the terminal
}

func startProgress(out io.Writer) *progress {
	p := &progress{out: out, terminal: isTerminal(out), doing: "opening", done: new(atomic.Int64)}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(time.Second, p.show)
	return p
}

// stage returns the count of requests done, for the new stage to add to.
func (p *progress) stage(doing string, total int64) *atomic.Int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.doing, p.done, p.total = doing, new(atomic.Int64), total
	return p.done
}

func (p *progress) show() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return
	}
	line := fmt.Sprintf("%s: %s requests", p.doing, humanize.Comma(p.done.Load()))
	if p.total > 0 {
		line = fmt.Sprintf("%s: %d%%", p.doing, 100*p.done.Load()/p.total)
	}
	if !p.terminal {
		fmt.Fprintln(p.out, line)
		p.timer.Reset(5 * time.Second)
		return
	}
	p.erase()
	p.written, _ = fmt.Fprint(p.out, line)
	p.timer.Reset(time.Second / 4)
}

// note prints a line that stays.
func (p *progress) note(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	fmt.Fprintln(p.out, "levee:", line)
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	p.erase()
}

func (p *progress) erase() {
	if p.written > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.written, "")
		p.written = 0
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
