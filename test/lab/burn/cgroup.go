package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
)

// serveCgroup answers with the limits that the kernel holds this container to, such as "200m/64Mi".
func serveCgroup(w http.ResponseWriter, _ *http.Request) {
	var quota, period, memory int64
	// The files of cgroup v2 come first, then those of v1.
	err := errors.Join(scan("cpu.max", &quota, &period), scan("memory.max", &memory))
	if errors.Is(err, os.ErrNotExist) {
		err = errors.Join(scan("cpu/cpu.cfs_quota_us", &quota), scan("cpu/cpu.cfs_period_us", &period), scan("memory/memory.limit_in_bytes", &memory))
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	fmt.Fprintf(w, "%dm/%dMi", 1000*quota/period, memory>>20)
}

func scan(file string, values ...any) error {
	text, err := os.ReadFile("/sys/fs/cgroup/" + file)
	if err == nil {
		_, err = fmt.Sscan(string(text), values...)
	}
	return err
}
