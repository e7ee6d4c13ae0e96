// Package shard says which controllers serve a policy. The label says who should and status.shard who
// does, so that a policy which is relabelled passes from one to the other and never has both.
package shard

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

// HoldsAnnotation names the target in which a policy holds fields.
const HoldsAnnotation = "autoscaling.trimtab.dev/holds"

// Name is empty for the unnamed shard.
type Name string

// Of returns the shard that a policy's label asks for.
func Of(policy *v1alpha1.ScalingPolicy) Name { return Name(policy.Labels[v1alpha1.ShardLabel]) }

// Holder returns the shard that serves a policy, if any has claimed it and not released it.
func Holder(policy *v1alpha1.ScalingPolicy) (name Name, held bool) {
	status := &policy.Status
	// The unnamed shard makes no claim on a new policy. Its first write is that annotation or the status.
	touched := status.Shard != "" || status.ObservedGeneration > 0 || policy.Annotations[HoldsAnnotation] != ""
	return Name(status.Shard), touched && !Released(policy)
}

// Released says that a shard has released the policy, and that none has claimed it since.
func Released(policy *v1alpha1.ScalingPolicy) bool {
	ready := meta.FindStatusCondition(policy.Status.Conditions, string(v1alpha1.ConditionReady))
	return ready != nil && ready.Reason == string(v1alpha1.ReasonAwaitingShard)
}

// Valid says that a controller can be run under this name, which goes into a label and a Lease's name.
func (n Name) Valid() bool { return n == "" || len(validation.IsDNS1123Label(string(n))) == 0 }

// Lease is the name of the shard's Lease. It leaves a confined install's namespaces out, so that a
// rollout which changes them has one leader throughout.
func (n Name) Lease() string {
	if n == "" {
		return unnamedLease
	}
	return leasePrefix + string(n)
}

const unnamedLease, leasePrefix = "trimtab", "trimtab-shard-"

// IsLease says that some shard's Lease has this name.
func IsLease(name string) bool { return name == unnamedLease || strings.HasPrefix(name, leasePrefix) }

// String is a noun for a sentence.
func (n Name) String() string {
	if n == "" {
		return "the default shard"
	}
	return "shard " + string(n)
}

// Fix says how to have a policy served that waits for this shard.
func (n Name) Fix() string {
	switch {
	case n == "":
		return fmt.Sprintf("Run a controller without --shard for this namespace, or give the policy the label %s of one that runs.", v1alpha1.ShardLabel)
	case !n.Valid():
		return fmt.Sprintf("Correct the label %s of the policy: the name of a shard has only lower-case letters, digits and hyphens.", v1alpha1.ShardLabel)
	}
	return fmt.Sprintf("Add %[1]s to the chart value shards, or run a controller with --shard=%[1]s for this namespace. Or correct the label %s of the policy.", string(n), v1alpha1.ShardLabel)
}
