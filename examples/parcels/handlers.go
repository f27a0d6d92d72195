package main

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"example.com/parcels/rates"
	"example.com/parcels/store"
)

type server struct {
	bookings *store.Bookings
}

type order struct {
	rates.Parcel
	Customer string `json:"customer"`
}

func (s *server) quote(w http.ResponseWriter, r *http.Request) {
	if _, price, ok := priced(w, r); ok {
		reply(w, http.StatusOK, map[string]int{"cents": price})
	}
}

func (s *server) collection(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		reply(w, http.StatusOK, s.bookings.Of(r.URL.Query().Get("customer")))
		return
	}
	wanted, price, ok := priced(w, r)
	if !ok {
		return
	}
	if wanted.Customer == "" {
		reply(w, http.StatusBadRequest, "a booking needs a customer")
		return
	}
	reply(w, http.StatusCreated, s.bookings.Add(wanted.Customer, price))
}

func (s *server) cancel(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/bookings/"))
	if err != nil || r.Method != http.MethodDelete {
		reply(w, http.StatusNotFound, "no such booking")
		return
	}
	reply(w, http.StatusOK, map[string]int{"refund": s.bookings.Cancel(id)})
}

// priced reads an order and prices it. If it cannot, it answers the caller itself.
func priced(w http.ResponseWriter, r *http.Request) (order, int, bool) {
	var wanted order
	if err := json.NewDecoder(r.Body).Decode(&wanted); err != nil {
		reply(w, http.StatusBadRequest, "the body is not an order")
		return wanted, 0, false
	}
	price, err := rates.Price(wanted.Parcel)
	if err != nil {
		reply(w, http.StatusUnprocessableEntity, err.Error())
		return wanted, 0, false
	}
	return wanted, price, true
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	json.NewEncoder(w).Encode(body)
}
