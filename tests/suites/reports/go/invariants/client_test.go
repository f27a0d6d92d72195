package invariants

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"testing"
)

func total(t *testing.T, count int) (value int) {
	response, err := http.Get(fmt.Sprintf("%s/total?quantity=%d", os.Getenv("TARGET_URL"), count))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	json.NewDecoder(response.Body).Decode(&value)
	return value
}
