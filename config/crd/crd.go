// Package crd holds the ScalingPolicy's definition, for checking files against without a cluster.
package crd

import _ "embed"

// ScalingPolicy is the CustomResourceDefinition, as YAML.
//
//go:embed bases/autoscaling.trimtab.dev_scalingpolicies.yaml
var ScalingPolicy string
