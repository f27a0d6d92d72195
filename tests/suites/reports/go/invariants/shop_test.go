package invariants

import (
	"testing"

	"example.com/shop/check"
)

const fee = 5

func TestTotal(t *testing.T) {
	if got := total(t, 1); got != 5 {
		t.Fatalf("the total is %d", got)
	}
}

func TestOrders(t *testing.T) {
	t.Run("small ones", func(t *testing.T) {
		check.Equal(t, total(t, 1), fee)
	})
	t.Run("are listed", func(t *testing.T) {})
}

func TestLater(t *testing.T) {
	t.Skip("not yet")
}

func TestOpen(t *testing.T) {}
