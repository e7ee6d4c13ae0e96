package gitops

import (
	"io/fs"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/trimtab-autoscaler/trimtab/gitops/manifests"
)

// keptIndex lets the policies of a source search each commit with one index, while there is room for it.
type keptIndex struct {
	room *semaphore.Weighted

	index *manifests.Index
	files fs.FS
	made  time.Time
	// bytes is what it has taken of the room.
	bytes int64
}

// expire drops the index of other files, and an old one: it holds memory, and what failed for lack of time is to be tried again.
func (k *keptIndex) expire(files fs.FS, now time.Time) {
	if k.files != files || now.Sub(k.made) > retryFailures {
		k.drop()
	}
}

func (k *keptIndex) drop() {
	k.room.Release(k.bytes)
	*k = keptIndex{room: k.room}
}

// use keeps no index whose work has panicked, as it may be half made.
func (k *keptIndex) use(files fs.FS, now time.Time, work func(*manifests.Index)) {
	k.expire(files, now)
	next := *k
	k.drop()
	if next.index == nil {
		next.index, next.files, next.made = manifests.NewIndex(files), files, now
	}
	work(next.index)
	next.bytes = int64(next.index.Bytes())
	if k.room.TryAcquire(next.bytes) {
		*k = next
	}
}
