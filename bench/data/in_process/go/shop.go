package shop

import (
	"fmt"
	"net/http"
	"strconv"

	"example.invalid/shop/prices"
)

func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/total", func(w http.ResponseWriter, r *http.Request) {
		quantity, _ := strconv.Atoi(r.FormValue("quantity"))
		fmt.Fprint(w, prices.Total(3, quantity))
	})
	mux.HandleFunc("/label", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, prices.Label(1))
	})
	return mux
}
