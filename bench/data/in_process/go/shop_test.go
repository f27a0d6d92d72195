package shop

import (
	"testing"

	"example.invalid/shop/harness"
)

func TestTotal(t *testing.T) {
	if got := harness.Get(t, Handler(), "/total?quantity=1"); got != "5" {
		t.Errorf("got %s, want 5", got)
	}
}

func TestLabel(t *testing.T) {
	t.Run("first item", func(t *testing.T) {
		if got := harness.Get(t, Handler(), "/label"); got != "Item 1" {
			t.Errorf("got %s", got)
		}
	})
}

func TestRefund(t *testing.T) {
	t.Skip("not built")
}
