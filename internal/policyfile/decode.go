package policyfile

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/manifest"
)

// reader fills a policy from its YAML nodes. Going through JSON instead would lose the line numbers.
type reader struct {
	file string
	// lines holds the line of each field that is set, by a path such as spec.containers[0].cpu.
	lines              map[string]int
	problems, warnings []string
}

// at places a message at the field, or for an absent field at the nearest one around it.
func (r *reader) at(path, message string) string {
	around := path
	for r.lines[around] == 0 && around != "" {
		around = around[:max(strings.LastIndexAny(around, ".["), 0)]
	}
	return fmt.Sprintf("%s:%d: %s: %s", r.file, r.lines[around], path, message)
}

func (r *reader) refuse(path, message string) { r.problems = append(r.problems, r.at(path, message)) }
func (r *reader) warn(path, message string)   { r.warnings = append(r.warnings, r.at(path, message)) }

func (r *reader) err() error {
	lines := r.problems
	if more := len(lines) - mostShown; more > 0 {
		lines = append(lines[:mostShown], fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(lines, "\n"))
}

// unread lists the fields that are accepted but not read, and whether the field would bear on decisions.
var unread = map[string]bool{
	"apiVersion": false, "kind": false, "metadata": false, "status": false,

	"spec.behavior":                true,
	"spec.signals.metrics":         true,
	"spec.signals.triggers":        true,
	"spec.signals.authentications": false,
	"spec.gitops":                  false,
}

func (r *reader) decodePolicy(o manifest.Object) *v1alpha1.ScalingPolicy {
	var document struct {
		Spec v1alpha1.ScalingPolicySpec `json:"spec"`
	}
	r.decodeStruct(o.Node, reflect.ValueOf(&document).Elem(), "")
	if o.APIVersion != v1alpha1.GroupVersion.String() {
		r.refuse("apiVersion", fmt.Sprintf("this release reads only %s; change it, or upgrade trimtab", v1alpha1.GroupVersion))
	}
	return &v1alpha1.ScalingPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: o.APIVersion, Kind: o.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name},
		Spec:       document.Spec,
	}
}

func (r *reader) decode(node *yaml.Node, into reflect.Value, path string) {
	if manifest.IsNull(node) {
		return
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch value := into.Addr().Interface().(type) {
	case *resource.Quantity:
		r.decodeQuantity(node, value, path)
	case *metav1.Duration:
		r.decodeDuration(node, value, path)
	case *v1alpha1.Percent:
		*value = v1alpha1.Percent(node.Value)
		r.check(percentPattern.MatchString(node.Value), path, percentAdvice)
	case *intstr.IntOrString:
		if whole, ok := wholeNumber(node); ok {
			*value = intstr.FromInt32(whole)
		} else {
			*value = intstr.FromString(r.fraction(node, path))
		}
	case *int32:
		var ok bool
		*value, ok = wholeNumber(node)
		r.check(ok, path, "write a whole number without quotes, at most "+strconv.Itoa(mostReplicas))
	default:
		r.decodeByKind(node, into, path)
	}
}

func (r *reader) decodeByKind(node *yaml.Node, into reflect.Value, path string) {
	switch kind := into.Kind(); {
	case kind == reflect.Struct:
		r.decodeStruct(node, into, path)
	case kind == reflect.Slice && node.Kind == yaml.SequenceNode:
		into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			itemPath := fmt.Sprintf("%s[%d]", path, i)
			r.lines[itemPath] = item.Line
			r.decode(manifest.Resolve(item), into.Index(i), itemPath)
		}
	case kind == reflect.Slice:
		r.refuse(path, `write a list, with "- " before each entry`)
	case node.ShortTag() == "!!str":
		into.SetString(node.Value)
	default:
		r.refuse(path, "write this as text, in quotes")
	}
}

func (r *reader) decodeStruct(node *yaml.Node, into reflect.Value, path string) {
	var names []string
	for field := range into.Type().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	if node.Kind != yaml.MappingNode {
		r.refuse(path, "write a block with fields here; the fields are "+strings.Join(names, ", "))
		return
	}
	for _, e := range manifest.Entries(node) {
		fieldPath := strings.TrimPrefix(path+"."+e.Key.Value, ".")
		firstLine, repeated := r.lines[fieldPath]
		r.lines[fieldPath] = e.Key.Line
		bearsOnDecisions, isUnread := unread[fieldPath]
		switch index := slices.Index(names, e.Key.Value); {
		case repeated:
			r.refuse(fieldPath, fmt.Sprintf("already set on line %d; keep one, or put --- between two objects", firstLine))
		case isUnread:
			if bearsOnDecisions && len(e.Value.Content) > 0 {
				r.warn(fieldPath, "this release does not act on this field, so decisions are made without it")
			}
		case index < 0:
			r.refuse(fieldPath, "unknown field; check its spelling and indentation. The fields here are "+strings.Join(names, ", "))
		default:
			r.decode(e.Value, into.Field(index), fieldPath)
		}
	}
}

// wholeNumber also takes 2.0 and 1e3, as kubectl does.
func wholeNumber(node *yaml.Node) (int32, bool) {
	number, ok := numberIn(node)
	if !ok || number != math.Trunc(number) || math.Abs(number) > math.MaxInt32 {
		return 0, false
	}
	return int32(number), true
}

func numberIn(node *yaml.Node) (number float64, ok bool) {
	tag := node.ShortTag()
	ok = (tag == "!!int" || tag == "!!float") && node.Decode(&number) == nil
	return number, ok
}

// fraction returns the text of an int-or-string field. An unquoted fraction is plain enough to use,
// but a CRD's schema cannot allow it.
func (r *reader) fraction(node *yaml.Node, path string) string {
	number, ok := numberIn(node)
	if !ok {
		return node.Value
	}
	text := strconv.FormatFloat(number, 'f', -1, 64)
	if number != math.Trunc(number) {
		r.warn(path, fmt.Sprintf("the API server refuses a fraction without quotes; write %q", text))
	}
	return text
}
