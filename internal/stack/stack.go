// Package stack describes a goroutine's stack in a form that is safe to log.
package stack

import (
	"fmt"
	"runtime"
	"strings"
)

// Trace returns the functions and lines that led to its caller. Unlike
// debug.Stack it leaves out their arguments, which may be keys.
func Trace() string {
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	var text strings.Builder
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Fprintf(&text, "%s\n\t%s:%d\n", frame.Function, frame.File, frame.Line)
	}
	return text.String()
}
