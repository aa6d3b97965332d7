package main

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee/memtier"
	"github.com/levee/levee/tier"
)

func newStore(t *testing.T, delay time.Duration) *store {
	t.Helper()
	db, err := openStore(t.Context(), sqlite(":memory:"), delay)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func serviceOn(t *testing.T, db *store, shared tier.Tier) *service {
	t.Helper()
	svc, err := newService(t.Context(), db, shared)
	must(t, err)
	t.Cleanup(svc.close)
	return svc
}

func serve(t *testing.T, svc *service) instance {
	server := httptest.NewServer(newHandler(svc))
	t.Cleanup(server.Close)
	return instance(server.URL)
}

func onSQLite(t *testing.T) instance { return serve(t, serviceOn(t, newStore(t, 0), nil)) }

func TestAPI(t *testing.T) { testAPI(t, onSQLite(t)) }

// testAPI follows one task through its life, with every read cached before each write.
func testAPI(t *testing.T, app instance) {
	for query, want := range map[string]int{
		"userId=1": 10, "userId=100": 10, "userId=7&completed=true": 5, "userId=7&completed=false": 5,
	} {
		if got := len(app.list(t, query)); got != want {
			t.Errorf("%s has %d tasks, want %d", query, got, want)
		}
	}
	if got := app.want(t, 200, "GET", "/api/tasks?userId=101", ""); got != "[]\n" {
		t.Errorf("an empty list is %q", got)
	}
	if got := app.want(t, 200, "GET", "/api/tasks/62", ""); got != `{"id":62,"userId":7,"title":"Task 62","completed":true}`+"\n" {
		t.Errorf("task 62 is %s", got)
	}

	lists := []string{"userId=7", "userId=7&completed=true", "userId=7&completed=false", "userId=8", "userId=8&completed=true"}
	wantIn := func(task Task, want ...string) {
		t.Helper()
		for _, query := range lists {
			list := app.list(t, query)
			at := slices.IndexFunc(list, func(other Task) bool { return other.ID == task.ID })
			if (at >= 0) != slices.Contains(want, query) || at >= 0 && list[at] != task {
				t.Errorf("with %+v, %s is %v", task, query, list)
			}
		}
		if len(want) == 0 {
			app.want(t, 404, "GET", taskPath(task.ID), "")
		} else if got := app.task(t, task.ID); got != task {
			t.Errorf("read %+v, want %+v", got, task)
		}
	}
	task := Task{ID: 1001, UserID: 7, Title: "Robert'); DROP TABLE tasks; é"}
	wantIn(task)
	if got := app.create(t, `{"userId":7,"title":"Robert'); DROP TABLE tasks; é"}`); got != task {
		t.Errorf("created %+v, want %+v", got, task)
	}
	wantIn(task, "userId=7", "userId=7&completed=false")
	task.Completed = true
	app.patch(t, task.ID, `{"completed":true}`)
	wantIn(task, "userId=7", "userId=7&completed=true")
	task.UserID, task.Title = 8, "Moved"
	app.patch(t, task.ID, `{"id":1001,"userId":8,"title":"Moved"}`)
	wantIn(task, "userId=8", "userId=8&completed=true")
	app.want(t, 204, "DELETE", taskPath(task.ID), "")
	wantIn(task)
	app.want(t, 404, "DELETE", taskPath(task.ID), "")
	app.want(t, 404, "PATCH", taskPath(task.ID), `{"completed":true}`)

	if n := queriesOf(t, []instance{app}, func() { app.list(t, "userId=1") }); n != 0 {
		t.Errorf("writes for other users cost user 1 %d queries", n)
	}
}

func TestBadRequestsNameTheCause(t *testing.T) {
	app := onSQLite(t)
	for _, c := range [][4]string{
		{"GET", "", "", "userId is required"},
		{"GET", "?userId=seven", "", "userId"},
		{"GET", "?userId=0", "", "userId"},
		{"GET", "?userId=7&userId=8", "", "userId is given more than once"},
		{"GET", "?userId=7&completed=", "", "completed"},
		{"GET", "?userId=7&complete=true", "", `unknown parameter "complete"`},
		{"GET", "?userId=7&completed=%zz", "", "malformed query"},
		{"GET", "/99999999999999999999", "", "id must"},
		{"DELETE", "/1?userId=2", "", "unknown parameter"},
		{"POST", "?title=x", "", "unknown parameter"},
		{"POST", "", "", "JSON object"},
		{"POST", "", "[]", "JSON object"},
		{"POST", "", `{"userId":`, "bad JSON"},
		{"POST", "", `{"title":"x"}`, "userId is required"},
		{"POST", "", `{"userId":1}`, "title is required"},
		{"POST", "", `{"userId":1,"title":"x"}}`, "more after"},
		{"POST", "", `{"id":5,"userId":1,"title":"x"}`, "id cannot"},
		{"PATCH", "/1", `{}`, "at least one"},
		{"PATCH", "/1", `{"id":2,"title":"x"}`, "id cannot"},
		{"PATCH", "/1", `{"done":true}`, `"done"`},
		{"PATCH", "/1", `{"completed":"yes"}`, "completed must be of type bool"},
		{"PATCH", "/1", `{"userId":-1}`, "userId"},
		{"PATCH", "/1", `{"title":" "}`, "title"},
		{"PATCH", "/1", `{"title":"a\u0000"}`, "NUL"},
		{"PATCH", "/1", `{"title":"` + strings.Repeat("x", maxTitle+1) + `"}`, "1000 characters"},
		{"PATCH", "/1", `{"title":"` + strings.Repeat("x", maxBody) + `"}`, "larger than"},
	} {
		got := decode[map[string]string](t, app.want(t, 400, c[0], "/api/tasks"+c[1], c[2]))["error"]
		if !strings.Contains(got, c[3]) {
			t.Errorf("%s %s %.40s: the error is %q, want %q in it", c[0], c[1], c[2], got, c[3])
		}
	}
	if got := app.stats(t); got.DBQueries != 0 || got.Loaders["tasks"].Invalidations != 0 {
		t.Errorf("bad requests reached the database: %+v", got)
	}
}

func TestOperatorsPages(t *testing.T) {
	app := onSQLite(t)
	app.list(t, "userId=7")
	app.list(t, "userId=7")
	if got := app.stats(t); got.DBQueries != 1 || got.Loaders["lists"].Hits != 1 {
		t.Errorf("stats are %+v", got)
	}
	for path, want := range map[string]string{"/metrics": `{cache="lists"} 1`, "/debug/levee": "lists", "/": "lists"} {
		if got := app.want(t, 200, "GET", path, ""); !strings.Contains(got, want) {
			t.Errorf("%s lacks %q: %s", path, want, got)
		}
	}
}

func TestWriteOutlivesItsClient(t *testing.T) {
	svc := serviceOn(t, newStore(t, 0), nil)
	app := serve(t, svc)
	app.task(t, 1)
	request, hangUp := context.WithCancel(t.Context())
	_, err := svc.write(request, func(ctx context.Context, tx *sql.Tx) (Task, int64, error) {
		defer hangUp()
		return deleteTask(1)(ctx, tx)
	})
	must(t, err)
	app.want(t, 404, "GET", taskPath(1), "")
}

func TestUnconfirmedCommitInvalidates(t *testing.T) {
	svc := serviceOn(t, newStore(t, 0), nil)
	app := serve(t, svc)
	app.task(t, 1)
	app.list(t, "userId=1")
	handler := endpoint(func(_ http.ResponseWriter, r *http.Request) error {
		_, err := svc.write(r.Context(), func(ctx context.Context, tx *sql.Tx) (Task, int64, error) {
			task, owner, err := deleteTask(1)(ctx, tx)
			must(t, tx.Commit()) // so write's own Commit fails, though the change is made
			return task, owner, err
		})
		return err
	})
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest("DELETE", "/", nil))
	if response.Code != 500 || !strings.Contains(response.Body.String(), "not confirmed") {
		t.Errorf("got %d %s", response.Code, response.Body)
	}
	app.want(t, 404, "GET", taskPath(1), "")
	if got := app.list(t, "userId=1"); len(got) != 9 {
		t.Errorf("the list is %v", got)
	}
}

func TestDatabaseErrorIsNotAbsence(t *testing.T) {
	db := newStore(t, 0)
	app := serve(t, serviceOn(t, db, nil))
	_, err := db.Exec(`ALTER TABLE tasks RENAME TO away`)
	must(t, err)
	app.want(t, 500, "GET", taskPath(1), "")
	_, err = db.Exec(`ALTER TABLE away RENAME TO tasks`)
	must(t, err)
	app.task(t, 1)
}

func TestNewDatabaseClearsTheTier(t *testing.T) {
	shared := memtier.New()
	earlier := serve(t, serviceOn(t, newStore(t, 0), shared))
	earlier.patch(t, 1, `{"title":"Earlier"}`)
	earlier.task(t, 1)
	if got := serve(t, serviceOn(t, newStore(t, 0), shared)).task(t, 1); got.Title != "Task 1" {
		t.Errorf("read %+v", got)
	}
}

func TestOverloadIsA503(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := newHandler(serviceOn(t, newStore(t, 4*time.Second), nil))
		get := func(user int) *httptest.ResponseRecorder {
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, httptest.NewRequest("GET", fmt.Sprint("/api/tasks?userId=", user), nil))
			return response
		}
		outcomes := make([]string, 100)
		together(len(outcomes), func(n int) {
			response := get(n + 1)
			outcomes[n] = fmt.Sprint(response.Code, response.Header()["Retry-After"])
		})
		slices.Sort(outcomes)
		if got := slices.Compact(outcomes); !slices.Equal(got, []string{"200 []", "503 [1]"}) {
			t.Errorf("the responses were %q", got)
		}
		if got := get(101).Code; got != 200 {
			t.Errorf("afterwards a request got %d", got)
		}
	})
}
