package evict

import "sync/atomic"

// adaptive evicts the first entry under its hand that has no mark.
type adaptive struct {
	marks   *Marks
	n, hand uint32
}

func newAdaptive(marks *Marks) *adaptive {
	marks.words.Store(new([]atomic.Uint32))
	return &adaptive{marks: marks}
}

func (p *adaptive) Add(uint32, int64) {
	if p.n++; int(p.n) > 32*len(*p.marks.words.Load()) {
		words := make([]atomic.Uint32, p.n/16+1)
		p.marks.words.Store(&words)
	}
}

func (p *adaptive) Use(slot uint32)                     { p.marks.Set(slot) }
func (*adaptive) Reweigh(uint32, int64)                 {}
func (*adaptive) Replace(uint32, uint32, uint32, int64) {}
func (p *adaptive) Remove(uint32, uint32, bool)         { p.n-- }

func (p *adaptive) Victim(spare uint32) uint32 {
	words := *p.marks.words.Load()
	for swept := 0; ; swept++ {
		p.hand = (p.hand + 1) % p.n
		bit := uint32(1) << (p.hand % 32)
		if marked := words[p.hand/32].And(^bit)&bit != 0; p.hand != spare && (!marked || swept > 1024) {
			return p.hand
		}
	}
}
