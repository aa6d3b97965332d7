package redistier

import (
	"testing"

	"github.com/levee/levee/tier"
)

func FuzzReply(f *testing.F) {
	f.Add(append([]byte("F0123456789abcdef"), packNumbers(1, 2, 3, 9, 0)...), int64(5), int64(1))
	f.Add([]byte("77-1"), int64(-1), int64(0))
	f.Fuzz(func(t *testing.T, data []byte, now, code int64) {
		r := parseReply([]any{code, int64(0), now, "", string(data), []any{}})
		if e := r.entry(); e.Age < 0 || e.Data != nil && e.Grant.Owner == 0 {
			t.Errorf("read %+v", e)
		}
		if a := r.answer(); a.Err == nil && (a.Verdict < tier.Filled || a.Verdict > tier.Granted) {
			t.Errorf("answered %+v", a)
		}
		if value := r.token().Value; value != "" && len(value) != tokenSize-grantAt {
			t.Errorf("got token %q", value)
		}
		if position, err := parsePosition(data); err == nil && position.Epoch == 0 {
			t.Errorf("got position %+v", position)
		}
	})
}
