package human

import "testing"

func TestCPUIsInMillicoresBelowOneCore(t *testing.T) {
	for cores, want := range map[float64]string{0: "0m", 0.000506: "0.506m", 0.06: "60m", 0.9999: "1 core", 1: "1 core", 6.761: "6.76 cores", 1200: "1,200 cores"} {
		if got := CPU(cores); got != want {
			t.Errorf("%v cores are %q, want %q", cores, got, want)
		}
	}
}
