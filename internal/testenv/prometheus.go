package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// PrometheusOptions say what a Prometheus server holds. The zero value gives an empty server.
type PrometheusOptions struct {
	// OpenMetrics is history to start with: timestamps in seconds, each series in time order.
	// The closing "# EOF" may be left out.
	OpenMetrics string
	// Config is the text of prometheus.yml, for scraping.
	Config string
	// WebConfig is the text of the --web.config.file, for TLS and basic authentication.
	WebConfig string
	// Flags are further command-line flags.
	Flags []string
}

// Prometheus is a real Prometheus server on loopback.
type Prometheus struct {
	*Process

	// Address is the host and port, and URL the same behind "http://".
	Address, URL string
}

// StartPrometheus starts a server that answers queries until the test ends.
func StartPrometheus(t testing.TB, options PrometheusOptions) *Prometheus {
	t.Helper()
	dir := t.TempDir()
	data := filepath.Join(dir, "data")
	if options.OpenMetrics != "" {
		backfill(t, options.OpenMetrics, data)
	}
	address, err := FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	args := append([]string{
		"--config.file=" + writeFile(t, dir, "prometheus.yml", options.Config),
		"--web.listen-address=" + address,
		"--storage.tsdb.path=" + data,
		"--storage.tsdb.retention.time=100y",
	}, options.Flags...)
	if options.WebConfig != "" {
		args = append(args, "--web.config.file="+writeFile(t, dir, "web.yml", options.WebConfig))
	}
	process, err := StartProcess(exec.Command(Tool(t, "prometheus"), args...), filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Kill)

	// The log is asked, not /-/ready, which may be behind TLS or a password.
	Eventually(t, func() error {
		if err := process.Err(); err != nil {
			t.Fatal(err)
		}
		if log := process.LastLines(1000); !strings.Contains(log, "Server is ready to receive web requests") {
			return fmt.Errorf("waiting for Prometheus, which has logged:\n%s", log)
		}
		return nil
	})
	return &Prometheus{Process: process, Address: address, URL: "http://" + address}
}

func backfill(t testing.TB, openMetrics, data string) {
	t.Helper()
	text := strings.TrimSuffix(strings.TrimSpace(openMetrics), "# EOF")
	file := writeFile(t, t.TempDir(), "history.txt", strings.TrimSpace(text)+"\n# EOF\n")
	// promtool reads the whole file once for each block, so long blocks load weeks of history far sooner.
	out, err := exec.CommandContext(t.Context(), Tool(t, "promtool"),
		"tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=1000h", file, data).CombinedOutput()
	if err != nil {
		t.Fatalf("load history into Prometheus: %v\n%s", err, out)
	}
}

func writeFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
