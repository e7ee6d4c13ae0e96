package memory

import (
	"math"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// Echo notices use that only mirrors the limit, as a heap set to a share of it does. Sizing such a
// container by its use would ratchet the limit for ever.
type Echo struct {
	// Limit is the present limit, and Share the part of it that is in use.
	Limit float64     `json:"limit,omitempty"`
	Share online.Mean `json:"share"`
	// Size and SizeShare are the same before the last change of limit.
	Size      float64 `json:"size,omitempty"`
	SizeShare float64 `json:"sizeShare,omitempty"`
	// Matched is for how long the share has been what it was before.
	Matched float64 `json:"matched,omitempty"`
	// LastShare is that of the latest sample. Awaited is the last one before a raise, until use has moved.
	LastShare float64 `json:"lastShare,omitempty"`
	Awaited   float64 `json:"awaited,omitempty"`
	// Proved says that use followed the limit, which should therefore go back to Size and stay.
	Proved bool `json:"proved,omitempty"`
}

// Observe takes the use under a limit.
func (e *Echo) Observe(use, limit, elapsed float64) {
	const tellingChange, sameShare = 0.08, 0.015
	share := use / limit
	if e.Proved {
		if e.Proved = math.Abs(share/e.SizeShare-1) < 0.25 || limit != e.Limit; limit > e.Size {
			e.Size = limit
		}
		e.Limit = limit
		return
	}
	if limit != e.Limit {
		*e = Echo{Limit: limit, Size: e.Limit, SizeShare: e.Share.Value, Awaited: e.LastShare}
	}
	if e.chases(share) {
		e.Proved, e.Size, e.SizeShare = true, limit, share
		return
	}
	e.Share.Add(share, elapsed, online.Hour)
	if e.SizeShare == 0 || math.Abs(limit/e.Size-1) < tellingChange || math.Abs(share/e.SizeShare-1) > sameShare || e.Share.Weight > 0.9 {
		e.Matched = 0
		return
	}
	e.Matched += elapsed
	e.Proved = e.Matched >= 30*online.Minute
}

// chases reports that use has jumped straight back to the share that called for a raise, and so is
// about to call for the next.
func (e *Echo) chases(share float64) bool {
	const exactly, nearLimit = 0.005, 0.95
	e.LastShare = share
	// A sample from before the raise says nothing yet.
	if e.Awaited == 0 || math.Abs(share*e.Limit/(e.Awaited*e.Size)-1) <= exactly {
		return false
	}
	awaited := e.Awaited
	e.Awaited = 0
	return share > nearLimit && e.Limit > e.Size && math.Abs(share/awaited-1) <= exactly
}
