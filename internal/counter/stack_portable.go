//go:build levee_portable

package counter

import "math/rand/v2"

func stackBlock() uint32 { return rand.Uint32() }
