package garbage

import "testing"

func TestGarbageIsBoundedForEverySizeOfHeap(t *testing.T) {
	for liveMiB, wantMiB := range map[uint64]uint64{0: 0, 20: 40, 160: 160, 400: 160, 2000: 700} {
		if got := liveMiB * uint64(percentFor(liveMiB<<20)) / 100; got != wantMiB {
			t.Errorf("%d MiB of live heap may have %d MiB of garbage, want %d MiB", liveMiB, got, wantMiB)
		}
	}
}
