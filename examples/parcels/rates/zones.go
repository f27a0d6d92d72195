package rates

import "strings"

type zone struct {
	base, perKilo int
}

var (
	home   = zone{base: 400, perKilo: 50}
	europe = zone{base: 900, perKilo: 120}
	world  = zone{base: 1800, perKilo: 450}
)

func zoneOf(country string) zone {
	switch strings.ToUpper(country) {
	case "NL":
		return home
	case "BE", "DE", "FR":
		return europe
	default:
		return world
	}
}
