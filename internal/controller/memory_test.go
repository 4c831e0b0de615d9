package controller

import "testing"

func TestGCPercent(t *testing.T) {
	for live, want := range map[uint64]int{0: 1300, 14 << 20: 300, 40 << 20: 50, 1 << 30: headroomPercent} {
		if got := gcPercent(live); got != want {
			t.Errorf("gcPercent(%d MiB) = %d, want %d", live>>20, got, want)
		}
	}
}
