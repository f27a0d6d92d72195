package harness

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func Get(t *testing.T, handler http.Handler, path string) string {
	server := httptest.NewServer(handler)
	defer server.Close()
	reply, err := http.Get(server.URL + path)
	if err != nil {
		t.Fatal(err)
	}
	body, _ := io.ReadAll(reply.Body)
	return string(body)
}
