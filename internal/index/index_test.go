package index_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/levee/levee/internal/index"
)

func TestIndexMatchesAList(t *testing.T) {
	type filed struct {
		labels  []int
		filing  *index.Filing[int, int]
		mark    index.Mark
		removed bool
	}
	anyLabel := rapid.IntRange(0, 3)
	rapid.Check(t, func(t *rapid.T) {
		var x index.Index[int, int]
		var model []filed // a key is its position
		add := func(t *rapid.T) {
			labels := rapid.SliceOfN(anyLabel, 0, 3).Draw(t, "labels")
			filing := x.Add(len(model), labels)
			model = append(model, filed{labels: labels, filing: filing, mark: x.Mark()})
		}
		under := func(label int) (keys []int) {
			for key, f := range model {
				for _, l := range f.labels {
					if l == label && !f.removed {
						keys = append(keys, key)
					}
				}
			}
			return keys
		}
		add(t)
		t.Repeat(map[string]func(*rapid.T){
			"add": add,
			"remove": func(t *rapid.T) {
				f := &model[rapid.IntRange(0, len(model)-1).Draw(t, "key")]
				x.Remove(f.filing)
				f.removed = true
			},
			"take": func(t *rapid.T) {
				label, by := anyLabel.Draw(t, "label"), rapid.IntRange(0, len(model)-1).Draw(t, "by")
				want := under(label)
				key, ok := x.Take(label, model[by].mark)
				if ok != (len(want) > 0 && want[0] <= by) || ok && key != want[0] {
					t.Fatalf("took %d, %v from %v", key, ok, want)
				}
				if ok {
					model[key].removed = true
				}
			},
			"": func(t *rapid.T) {
				for label := range 4 {
					if got, want := x.Keys(label), under(label); !slices.Equal(got, want) {
						t.Fatalf("label %d has %v, want %v", label, got, want)
					}
				}
			},
		})
	})
}
