package controller

import "testing"

func TestGCPercent(t *testing.T) {
	for live, want := range map[uint64]int{0: 500, 10 << 20: 200, 40 << 20: 50, 1 << 30: headroomPercent} {
		if got := gcPercent(live); got != want {
			t.Errorf("gcPercent(%d MiB) = %d, want %d", live>>20, got, want)
		}
	}
}
