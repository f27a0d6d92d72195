// Package store keeps the bookings, in memory.
package store

import "sync"

type Booking struct {
	ID        int    `json:"id"`
	Customer  string `json:"customer"`
	Cents     int    `json:"cents"`
	cancelled bool
}

type Bookings struct {
	lock sync.Mutex
	all  []*Booking
}

func New() *Bookings {
	return &Bookings{}
}

func (b *Bookings) Add(customer string, cents int) Booking {
	b.lock.Lock()
	defer b.lock.Unlock()
	booking := &Booking{ID: len(b.all) + 1, Customer: customer, Cents: cents}
	b.all = append(b.all, booking)
	return *booking
}

// Of lists a customer's bookings that still stand.
func (b *Bookings) Of(customer string) []Booking {
	b.lock.Lock()
	defer b.lock.Unlock()
	found := []Booking{}
	for _, booking := range b.all {
		if booking.Customer == customer && !booking.cancelled {
			found = append(found, *booking)
		}
	}
	return found
}

// Cancel gives the refund.
func (b *Bookings) Cancel(id int) int {
	b.lock.Lock()
	defer b.lock.Unlock()
	if id < 1 || id > len(b.all) {
		return 0
	}
	booking := b.all[id-1]
	if booking.cancelled {
		return 0
	}
	booking.cancelled = true
	return booking.Cents
}
