// Package policydecode keeps one ScalingPolicy that the Go types cannot decode from failing the list
// and the watch of all the others. Such a policy may have been admitted under another release's CRD.
package policydecode

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/quickjson"
)

// faultAnnotation exists only in a placeholder, and is never stored.
const faultAnnotation = "autoscaling.trimtab.dev/unreadable"

// Fault says why a policy could not be decoded, and is empty if it could. With a fault, the policy
// is a placeholder that has only its metadata, target and mode, and its status if that is valid.
func Fault(policy *v1alpha1.ScalingPolicy) string { return policy.Annotations[faultAnnotation] }

// Tolerate wraps a transport to the API server, and puts a placeholder in the place of each such policy.
func Tolerate(next http.RoundTripper) http.RoundTripper { return transport{next} }

type transport struct{ next http.RoundTripper }

func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	_, path, ours := strings.Cut(request.URL.Path, "/apis/"+v1alpha1.GroupVersion.String()+"/")
	if err != nil || !ours || !strings.Contains(path, "scalingpolicies") || response.StatusCode != http.StatusOK ||
		!strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		return response, err
	}
	response.Header.Del("Content-Length")
	response.Body, response.ContentLength = &repairedBody{Closer: response.Body, values: jsontext.NewDecoder(response.Body, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))}, -1
	return response, nil
}

// repairedBody passes on a stream of JSON values, each as soon as it is whole.
type repairedBody struct {
	io.Closer

	values  *jsontext.Decoder
	pending bytes.Buffer
}

func (b *repairedBody) Read(into []byte) (int, error) {
	if b.pending.Len() == 0 {
		value, err := b.values.ReadValue()
		if err != nil {
			return 0, err
		}
		b.pending.Write(repair(json.RawMessage(value)))
		b.pending.WriteByte('\n')
	}
	return b.pending.Read(into)
}

// repair takes an event of a watch, a list of policies, or one policy.
func repair(value json.RawMessage) json.RawMessage {
	if decodes(value) {
		return value
	}
	var outer struct {
		metav1.TypeMeta

		Type     string            `json:"type,omitzero"`
		Object   json.RawMessage   `json:"object,omitzero"`
		Metadata json.RawMessage   `json:"metadata,omitzero"`
		Items    []json.RawMessage `json:"items,omitzero"`
	}
	switch err := json.Unmarshal(value, &outer); {
	case err == nil && outer.Object != nil:
		outer.Object = placeholder(outer.Object)
	case err == nil && outer.Kind == "ScalingPolicyList":
		for i := range outer.Items {
			outer.Items[i] = placeholder(outer.Items[i])
		}
	default:
		return placeholder(value)
	}
	return encode(outer, value)
}

// decodes says, in one pass over a value that repair takes, that it has nothing to repair.
func decodes(value json.RawMessage) bool {
	var anyOfThem struct {
		v1alpha1.ScalingPolicy

		Object *v1alpha1.ScalingPolicy  `json:"object"`
		Items  []v1alpha1.ScalingPolicy `json:"items"`
	}
	return quickjson.Unmarshal(value, &anyOfThem) == nil
}

// placeholder returns the value as it is, unless it is a policy that cannot be decoded.
func placeholder(value json.RawMessage) json.RawMessage {
	fault := kubejson.Unmarshal(value, &v1alpha1.ScalingPolicy{})
	if fault == nil {
		return value
	}
	var readable struct {
		metav1.PartialObjectMetadata

		Spec struct {
			TargetRef v1alpha1.TargetRef `json:"targetRef"`
			Mode      v1alpha1.Mode      `json:"mode"`
		} `json:"spec"`
		Status json.RawMessage `json:"status"`
	}
	// A field of the wrong type is skipped, and the rest is still decoded.
	_ = json.Unmarshal(value, &readable)
	if readable.Kind != "ScalingPolicy" {
		return value
	}
	policy := v1alpha1.ScalingPolicy{TypeMeta: readable.TypeMeta, ObjectMeta: readable.ObjectMeta}
	policy.Spec.TargetRef, policy.Spec.Mode = readable.Spec.TargetRef, readable.Spec.Mode
	if kubejson.Unmarshal(readable.Status, &policy.Status) != nil {
		policy.Status = v1alpha1.ScalingPolicyStatus{}
	}
	metav1.SetMetaDataAnnotation(&policy.ObjectMeta, faultAnnotation, fault.Error())
	return encode(&policy, value)
}

// encode leaves what cannot be repaired for the client to report.
func encode[T any](repaired T, original json.RawMessage) json.RawMessage {
	if text, err := json.Marshal(repaired); err == nil {
		return text
	}
	return original
}
