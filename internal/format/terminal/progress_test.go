package terminal

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgress(t *testing.T) {
	const inALog, narrow, wide = 0, 31, 80
	for name, c := range map[string]struct {
		width  int
		task   string
		total  int
		length time.Duration
		want   string
	}{
		"a short run, in a log":       {inALog, "Reading", 4, 1900 * time.Millisecond, "warning\n"},
		"a long run, in a log":        {inALog, "Reading", 4, 8 * time.Second, "Reading: 25% after 2s\nReading: 25% after 7s\nwarning\n"},
		"an unknown length, in a log": {inALog, "Reading", 0, 3 * time.Second, "Reading: 2s so far\nwarning\n"},
		"a short run":                 {wide, "Reading", 4, 400 * time.Millisecond, "warning\n"},
		"no task yet":                 {wide, "", 0, time.Minute, "warning\n"},
		"a bar":                       {wide, "Reading", 4, 600 * time.Millisecond, "<[#####               ]  25% 1s Reading<warning\n"},
		"an unknown length":           {wide, "Reading\nit", 0, 800 * time.Millisecond, "<1s Reading it<1s Reading it<warning\n"},
		"a narrow terminal":           {narrow, "Reading", 4, 600 * time.Millisecond, "<[#####               ]  25% 1s<warning\n"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var out strings.Builder
				progress := startProgress(&out, c.width)
				progress.Set(c.task, 1, c.total)
				time.Sleep(c.length)
				fmt.Fprintln(progress, "warning")
				progress.Stop()
				if got := strings.ReplaceAll(out.String(), clearLine, "<"); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}

func TestStopClearsTheLineOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		progress := startProgress(&out, 80)
		progress.Set("Reading", 0, 0)
		time.Sleep(600 * time.Millisecond)
		progress.Stop()
		progress.Stop()
		if want := clearLine + "1s Reading" + clearLine; out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	})
}
