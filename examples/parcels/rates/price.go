// Package rates works out what a parcel costs to send, in cents.
package rates

import "errors"

const (
	maxGrams       = 30000
	freeCoverCents = 5000
	expressPercent = 150
)

type Parcel struct {
	Country string `json:"country"`
	Grams   int    `json:"grams"`
	Litres  int    `json:"litres"`
	Worth   int    `json:"worth"`
	Express bool   `json:"express"`
}

func Price(parcel Parcel) (int, error) {
	if parcel.Grams <= 0 || parcel.Grams > maxGrams {
		return 0, errors.New("a parcel weighs up to 30 kg")
	}
	zone := zoneOf(parcel.Country)
	price := zone.base + zone.perKilo*billedKilos(parcel)
	if parcel.Express {
		price = price * expressPercent / 100
	}
	return price + insurance(parcel.Worth), nil
}

func insurance(worth int) int {
	if worth <= freeCoverCents {
		return 0
	}
	return (worth - freeCoverCents) / 50
}
