// Command parcels quotes and books the delivery of parcels.
package main

import (
	"log"
	"net/http"
	"os"

	"example.com/parcels/store"
)

func main() {
	port := os.Getenv("PORT")
	if port == "" {
		port = "8000"
	}
	api := &server{bookings: store.New()}
	http.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, "ok") })
	http.HandleFunc("/quote", api.quote)
	http.HandleFunc("/bookings", api.collection)
	http.HandleFunc("/bookings/", api.cancel)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+port, nil))
}
