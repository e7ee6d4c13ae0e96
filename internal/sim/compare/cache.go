package compare

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/trimtab-autoscaler/trimtab/internal/sim"
	"github.com/trimtab-autoscaler/trimtab/internal/sim/tune"
)

// cached is a search's outcome, with what its setting gave. If the setting no longer gives exactly
// that, the simulator or the peer has changed, and the search is done again.
type cached struct {
	tune.Tuned
	Summary sim.Summary
}

func tuned(ctx context.Context, w *sim.World, name string, peer tune.Peer, opts Options, run sim.RunOptions) (sim.Result, error) {
	play := func(t tune.Tuned) (sim.Result, error) {
		contender := t.Setting.Contender(&w.Case, name)
		if len(t.Edges) > 0 {
			contender.Settings += " (at the search's edge: " + strings.Join(t.Edges, ", ") + ")"
		}
		return w.Run(ctx, contender, run)
	}

	var path string
	if opts.Cache != "" {
		key := sha256.New()
		if err := json.NewEncoder(key).Encode(w.Case); err != nil {
			return sim.Result{}, fmt.Errorf("hash the case: %w", err)
		}
		path = filepath.Join(opts.Cache, fmt.Sprintf("%s-%d.%d-%.12x.json", peer, tune.Revision, opts.Effort, key.Sum(nil)))
		if entry, ok := load(path); ok {
			if result, err := play(entry.Tuned); err != nil || result.Summary == entry.Summary {
				return result, err
			}
		}
	}

	found, err := tune.Find(ctx, w, peer, opts.Effort)
	if err != nil {
		return sim.Result{}, err
	}
	result, err := play(found)
	if err != nil || path == "" {
		return result, err
	}
	if err := store(path, cached{found, result.Summary}); err != nil {
		return sim.Result{}, fmt.Errorf("cache the tuned setting: %w", err)
	}
	return result, nil
}

// load treats a damaged entry as a missing one.
func load(path string) (entry cached, ok bool) {
	data, err := os.ReadFile(path)
	ok = err == nil && json.Unmarshal(data, &entry) == nil && entry.Setting.CPU > 0 && entry.Setting.Memory > 0
	return entry, ok
}

// store renames the entry into place, so that several processes can share a cache.
func store(path string, entry cached) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "partial-*")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(entry), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}
