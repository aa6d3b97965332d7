package memlimit_test

import (
	"log"

	"github.com/levee/levee"
	"github.com/levee/levee/memlimit"
)

func ExampleShare() {
	capacity, err := memlimit.Share(1.0 / 8)
	if err != nil {
		log.Fatal(err)
	}
	images, err := levee.New(levee.Config[string, []byte]{
		Capacity: capacity,
		Weigh:    func(_ string, image []byte) int64 { return int64(len(image)) },
	})
	if err != nil {
		log.Fatal(err)
	}
	images.Set("logo.png", make([]byte, 4096))
}
