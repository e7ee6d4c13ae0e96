package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trimtab-autoscaler/trimtab/internal/testenv"
)

func TestControllerRunsFromKubeconfigAloneAndSaysWhatIsMissing(t *testing.T) {
	cluster, err := testenv.Start(testenv.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cluster.Stop() })
	kubectl := func(stdin string, args ...string) string {
		cmd := cluster.Command(t, "kubectl", args...)
		cmd.Stdin = strings.NewReader(stdin)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("kubectl %q: %v\n%s", args, err, out)
		}
		return string(out)
	}
	run := func(ctx context.Context, args ...string) (int, string) {
		// A file, because the controller logs from many goroutines.
		log, err := os.Create(filepath.Join(t.TempDir(), "log"))
		if err != nil {
			return -1, err.Error()
		}
		defer log.Close()
		status := Run(ctx, append([]string{"controller"}, args...), nil, io.Discard, log)
		text, _ := os.ReadFile(log.Name())
		return status, string(text)
	}
	expectFailure := func(status int, cause string, args ...string) {
		t.Helper()
		if got, log := run(t.Context(), args...); got != status || !strings.Contains(log, cause) {
			t.Errorf("%q: got status %d and %q, want %d and %q", args, got, log, status, cause)
		}
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	expectFailure(1, "absent; set KUBECONFIG")
	expectFailure(2, "--interval is 0s", "--interval=0")
	expectFailure(1, "absent.yaml", "--config=absent.yaml")

	t.Setenv("KUBECONFIG", cluster.Kubeconfig)
	kubectl("", "create", "deployment", "web", "--image=app")
	kubectl("apiVersion: autoscaling.trimtab.dev/v1alpha1\nkind: ScalingPolicy\nmetadata: {name: web}\n"+
		"spec: {targetRef: {name: web}, mode: Apply, replicas: {min: 3, max: 5}}", "create", "-f", "-")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	done := make(chan struct{})
	var status int
	var log string
	go func() {
		defer close(done)
		status, log = run(ctx)
	}()
	testenv.Eventually(t, func() error {
		if events := kubectl("", "get", "events"); !strings.Contains(events, "replicas 1 to 3") || !strings.Contains(events, "Applying") {
			return fmt.Errorf("not scaled yet:\n%s", events)
		}
		return nil
	})
	interrupt()
	<-done
	if status != 0 || strings.Count(log, "\n") > 5 || !strings.Contains(log, "replicas 1 to 3") {
		t.Errorf("got status %d, want 0 and a short log of what was done:\n%s", status, log)
	}
	t.Log(log, kubectl("", "get", "tsp"))

	kubectl("", "patch", "tsp", "web", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	kubectl("", "delete", "-f", testenv.Path("config", "crd", "bases"))
	expectFailure(1, "config/crd/bases")
}
