//go:build !amd64 || levee_portable

package clock

const hasCycles = false

func cycles() uint64 { return 0 }

func horizon(*Clock) int64 { return Unknown }
