package debugpage_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/levee/levee"
	"github.com/levee/levee/debugpage"
)

func ExampleNew() {
	names, err := levee.NewLoader(levee.LoaderConfig[int, string]{
		Name:     "names",
		Capacity: 1000,
		TTL:      time.Minute,
		Fetch:    func(_ context.Context, id int) (string, error) { return fmt.Sprint("user ", id), nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer names.Close()
	operators := http.NewServeMux()
	operators.Handle("/debug/levee", debugpage.New(debugpage.Config{}, names))

	for _, target := range []string{"/debug/levee", "/debug/levee?format=json"} {
		response := httptest.NewRecorder()
		operators.ServeHTTP(response, httptest.NewRequest(http.MethodGet, target, nil))
		fmt.Println(response.Code, response.Header().Get("Content-Type"))
	}
	// Output:
	// 200 text/html; charset=utf-8
	// 200 application/json
}
