package main

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
)

type shop struct{ pool *pgxpool.Pool }

type user struct{ ID, TenantID string }

func (*shop) currentUser(*http.Request) user { return user{"7", "42"} }

func main() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	must(err)
	s := &shop{pool}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { must(s.exportOrders(w, r)) }))
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

	for _, form := range os.Args[1:] {
		response, err := client.Post(server.URL, "application/x-www-form-urlencoded", strings.NewReader(form))
		must(err)
		body, err := io.ReadAll(response.Body)
		must(err)
		must(json.NewEncoder(os.Stdout).Encode(map[string]any{
			"status": response.StatusCode, "type": response.Header.Get("Content-Type"),
			"text": cmp.Or(response.Header.Get("Location"), string(body)),
		}))
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
