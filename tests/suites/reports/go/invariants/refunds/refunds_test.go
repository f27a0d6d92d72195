package refunds

import (
	"io"
	"log"
	"net/http"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	log.SetFlags(0)
	response, err := http.Get(os.Getenv("TARGET_URL") + "/total?quantity=2")
	if err != nil {
		log.Fatal(err)
	}
	if body, _ := io.ReadAll(response.Body); string(body) != "8" {
		log.Fatalf("the order to refund cost %s", body)
	}
	os.Exit(m.Run())
}

func TestPaid(t *testing.T) {}
