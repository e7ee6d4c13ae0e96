package migrate

import "github.com/trimtab-autoscaler/trimtab/internal/shell"

// Kubectl returns a command line in which each argument stays one word, whatever it holds.
func Kubectl(namespace string, args ...string) string {
	if namespace != "" {
		args = append([]string{"-n", namespace}, args...)
	}
	return shell.Join(append([]string{"kubectl"}, args...)...)
}
