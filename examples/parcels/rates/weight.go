package rates

const gramsPerLitre = 200

// billedKilos charges a bulky parcel for the room that it takes, and every kilo that is begun.
func billedKilos(parcel Parcel) int {
	grams := parcel.Grams
	if bulk := parcel.Litres * gramsPerLitre; bulk > grams {
		grams = bulk
	}
	kilos := grams / 1000
	if grams%1000 != 0 {
		kilos++
	}
	return kilos
}
