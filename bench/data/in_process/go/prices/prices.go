package prices

import "fmt"

func Total(price, quantity int) int {
	return price*quantity + 2
}

func Label(id int) string {
	return fmt.Sprintf("Item %d", id)
}
