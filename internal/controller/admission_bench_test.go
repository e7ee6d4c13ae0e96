package controller

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
)

// BenchmarkWebhook times whole requests over TLS, in a namespace with a LimitRange and a quota. The workload has all its
// 200 pods, as it has when a deleted pod's replacement arrives before the watch event.
func BenchmarkWebhook(b *testing.B) {
	s := withWebhook(setScene(b))
	s.options.Interval = 2 * time.Second
	s.create(`{apiVersion: v1, kind: LimitRange, metadata: {name: wide}, spec: {limits: [{type: Container, max: {memory: 8Gi}}]}}`)
	s.setQuota("1k", "0")
	s.want(2, 0.2)
	s.run(web, "replicas: {max: 300}")
	s.expectSizedAtBirth(true)
	s.want(200, 0.2)
	s.expectPods(200, "200m/64Mi")
	s.settle("web")
	sized := s.nextPod()
	s.create(strings.NewReplacer("Deployment", "StatefulSet", "replicas: 2", "replicas: 0").Replace(another("store")))
	var store appsv1.StatefulSet
	s.get("store", &store)
	// The stand-in for the kubelet lists every pod ten times a second, in this process.
	timed := make(chan struct{})
	defer close(timed)
	s.kubelet.Report(func(*corev1.Pod, *corev1.PodStatus) { <-timed })

	const newSize, keptReplicas = `"cpu":"200m"`, `"value":200`
	large, deployment := sized.DeepCopy(), s.deployment("web")
	enlarge(&large.Spec)
	b.Run("sized", func(b *testing.B) { s.timeAnswers(b, creationOf(sized), newSize) })
	b.Run("sized and large", func(b *testing.B) { s.timeAnswers(b, creationOf(large), newSize) })
	b.Run("no policy", func(b *testing.B) { s.timeAnswers(b, creationOf(s.podOf(&store, &store.Spec.Template)), "") })
	b.Run("replicas", func(b *testing.B) { s.timeAnswers(b, scaleDownOf(deployment), keptReplicas) })
	enlarge(&deployment.Spec.Template.Spec)
	b.Run("replicas and large", func(b *testing.B) { s.timeAnswers(b, scaleDownOf(deployment), keptReplicas) })
}

// enlarge adds 20 containers with 100 environment variables each, which come to about 150 KiB.
func enlarge(pod *corev1.PodSpec) {
	for i := range 20 {
		c := *pod.Containers[0].DeepCopy()
		c.Name = fmt.Sprint("sidecar-", i)
		for j := range 100 {
			c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("SERVICE_ADDRESS_", j), Value: fmt.Sprintf("https://service-%d.example.com:8443/v%d", j, i)})
		}
		pod.Containers = append(pod.Containers, c)
	}
}

func creationOf(pod *corev1.Pod) *admissionv1.AdmissionRequest {
	return &admissionv1.AdmissionRequest{
		Operation: admissionv1.Create, Resource: metav1.GroupVersionResource{Version: "v1", Resource: "pods"}, Object: runtime.RawExtension{Object: pod},
	}
}

// scaleDownOf is a Helm release that declares 2 replicas.
func scaleDownOf(live *appsv1.Deployment) *admissionv1.AdmissionRequest {
	sent := live.DeepCopy()
	sent.Spec.Replicas = new(int32(2))
	return &admissionv1.AdmissionRequest{
		Operation: admissionv1.Update, Kind: metav1.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}, Name: live.Name,
		Object: runtime.RawExtension{Object: sent}, OldObject: runtime.RawExtension{Object: live},
		Options: runtime.RawExtension{Object: &metav1.UpdateOptions{FieldManager: "helm"}},
	}
}

// timeAnswers wants each answer's patch to have this text, or with none to be empty.
func (h *hooked) timeAnswers(b *testing.B, request *admissionv1.AdmissionRequest, inPatch string) {
	b.Helper()
	// No pod appears, so the webhook would take all but a dry run for a size that is being refused.
	request.UID, request.DryRun, request.Namespace = "1", new(true), h.namespace
	review, err := json.Marshal(admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: request})
	if err != nil {
		b.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(h.caBundle())
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: cluster.WebhookHost, MinVersion: tls.VersionTLS13}}}
	defer caller.CloseIdleConnections()
	var took []time.Duration
	for b.Loop() {
		start := time.Now()
		response, err := caller.Post("https://"+h.options.Webhook.Address+"/size", "application/json", bytes.NewReader(review))
		if err != nil {
			b.Fatal(err)
		}
		var answer admissionv1.AdmissionReview
		body, err := io.ReadAll(response.Body)
		took = append(took, time.Since(start))
		if err := errors.Join(err, response.Body.Close(), json.Unmarshal(body, &answer)); err != nil ||
			!bytes.Contains(answer.Response.Patch, []byte(inPatch)) || inPatch == "" && len(answer.Response.Patch) > 0 {
			b.Fatalf("got %s and %v", body, err)
		}
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}
