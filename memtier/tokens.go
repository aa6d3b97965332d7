package memtier

import (
	"context"
	"strconv"
	"time"

	"github.com/levee/levee/tier"
)

type tokenID struct{ space, name string }

type token struct {
	value   string
	expires time.Time
}

// Tokens implements [tier.Tier].
func (t *Tier) Tokens(ctx context.Context, space string, names []string, keep time.Duration) []tier.Token {
	fail := func(err error) tier.Token { return tier.Token{Err: err} }
	return each(ctx, t, names, fail, func(name string, now time.Time) tier.Token {
		id := tokenID{space, name}
		tok := t.tokens[id]
		if !now.Before(tok.expires) {
			tok = token{}
		}
		if until := now.Add(keep); keep > 0 && until.After(tok.expires) {
			if tok.value == "" {
				tok.value = strconv.FormatUint(t.next(), 10)
			}
			tok.expires = until
			t.sweep(now)
			t.tokens[id] = tok
		}
		return tier.Token{Value: tok.value}
	})
}

// Revoke implements [tier.Tier].
func (t *Tier) Revoke(ctx context.Context, space string, names []string) []error {
	return each(ctx, t, names, failed, func(name string, _ time.Time) error {
		delete(t.tokens, tokenID{space, name})
		return nil
	})
}
