package main

import (
	"strings"
	"testing"
)

// This is `make bench-safety` on its first seeds.
func TestTrimtabHarmsNoApplicationAndCostsLess(t *testing.T) {
	var out strings.Builder
	if status := run(t.Context(), []string{"-count", "30"}, &out, &out); status != 0 {
		t.Errorf("exit status %d:\n%s", status, &out)
	}
}
