package doctor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/objects"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/quantity"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// tree is part of an object, as JSON has it. A nil value removes its field.
type tree = map[string]any

// fix builds the text to paste. An object of a cluster gets commands, and one of a manifest gets YAML to
// merge into it. All else is a comment, which both understand.
type fix struct {
	*Snapshot
	lines []string
	// documents counts the pieces of YAML.
	documents int
}

func (s *Snapshot) fix() *fix { return &fix{Snapshot: s} }

func (f *fix) String() string { return strings.Join(f.lines, "\n") }

// unsafeInComment is what a shell acts on where # starts no comment, as at zsh's prompt.
var unsafeInComment = regexp.MustCompile("[`$;&|<>()'\"\\\\!]")

func (f *fix) say(format string, args ...any) *fix {
	f.lines = append(f.lines, "# "+unsafeInComment.ReplaceAllString(terminal.Printable(fmt.Sprintf(format, args...)), "?"))
	return f
}

func (f *fix) kubectl(args ...string) *fix {
	f.lines = append(f.lines, terminal.ShellJoin(slices.Concat([]string{"kubectl"}, f.kubectlFlags, args)...))
	return f
}

// on runs a verb on an object. As KIND/NAME, no name can pass for a flag.
func (f *fix) on(o *workload.Object, verb string, flags ...string) *fix {
	name := strings.TrimLeft(strings.ToLower(o.GVK.GroupKind().String()), "-") + "/" + o.Name
	return f.kubectl(slices.Concat([]string{"-n", o.Namespace}, strings.Fields(verb), []string{name}, flags)...)
}

// Neither marshaller can fail on maps, lists and the API's types.
func toJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (f *fix) document(heading string, value any) *fix {
	f.documents++
	if f.documents > 1 {
		f.lines = append(f.lines, "---")
	}
	text, _ := yaml.Marshal(value)
	f.say("%s", heading)
	f.lines = append(f.lines, strings.TrimSuffix(string(text), "\n"))
	return f
}

func (f *fix) where(o *workload.Object) string {
	return fmt.Sprintf("%s at %s", o, strings.Replace(cmp.Or(f.locations[keyOf(o)], "its manifest"), "<stdin>", "stdin", 1))
}

// merge replaces lists whole.
func (f *fix) merge(o *workload.Object, patch tree) *fix { return f.patch(o, "merge", patch) }

func (f *fix) patch(o *workload.Object, strategy string, patch tree) *fix {
	o = original(o)
	if stored(o) {
		return f.on(o, "patch", "--type="+strategy, "-p", toJSON(patch)).alsoAtSource(o)
	}
	heading := "Merge into " + f.where(o)
	if strings.Contains(toJSON(patch), ":null") {
		heading += ", where null removes a field"
	}
	return f.document(heading+":", patch)
}

// alsoAtSource warns of whatever would undo a command.
func (f *fix) alsoAtSource(o *workload.Object) *fix {
	before := len(f.lines)
	switch p := conflict.ProvenanceOf(&workload.Workload{Object: *o}); {
	case p.Owner != nil:
		f.say("%s %s owns %s, and may undo this: make the change in its spec too.", p.Owner.Kind, p.Owner.Name, o)
	case p.Engine != "":
		f.say("%s %s deploys %s, and will undo this: make the change in Git too.", p.Engine, p.Source, o)
	}
	if len(f.lines) > before && slices.Contains(f.lines[:before], f.lines[before]) {
		f.lines = f.lines[:before]
	}
	return f
}

func (f *fix) remove(o *workload.Object) *fix {
	if stored(o) {
		return f.on(o, "delete").alsoAtSource(o)
	}
	return f.say("Delete %s.", f.where(o))
}

// create adds an object beside another.
func (f *fix) create(beside *workload.Object, object tree) *fix {
	if !stored(beside) {
		return f.document("Add:", object)
	}
	return f.pipe(object, "-n", beside.Namespace, "apply")
}

func (f *fix) pipe(object tree, args ...string) *fix {
	f.kubectl(append(args, "-f", "-")...)
	f.lines[len(f.lines)-1] = "printf %s " + terminal.ShellQuote(toJSON(object)) + " | " + f.lines[len(f.lines)-1]
	return f
}

// resize sets some of a container's requests and limits, and keeps the others.
func (f *fix) resize(w *target, container string, set corev1.ResourceRequirements) *fix {
	path, holder := w.Fields.Resources[container], w.TemplateHolder()
	switch {
	case path == nil:
		var amounts []string
		for _, name := range workload.Sized {
			if request, ok := set.Requests[name]; ok {
				amounts = append(amounts, fmt.Sprintf("a %s request of %s", name, &request))
			}
			if limit, ok := set.Limits[name]; ok {
				amounts = append(amounts, fmt.Sprintf("a %s limit of %s", name, &limit))
			}
		}
		return f.say("In whatever creates or injects container %s of %s, give it %s.", container, &w.Object, inWords(amounts))
	case w.Fields.Mergeable || !stored(holder):
		return f.patch(holder, "strategic", path[:len(path)-2].Nest([]tree{{"name": container, "resources": set}}))
	}
	// A merge patch of a custom kind would replace all its containers.
	containers := workload.Containers(&w.Template.Spec)
	whole := containers[slices.IndexFunc(containers, func(c *corev1.Container) bool { return c.Name == container })].Resources.DeepCopy()
	whole.Requests, whole.Limits = objects.Overlay(whole.Requests, set.Requests), objects.Overlay(whole.Limits, set.Limits)
	return f.on(holder, "patch", "--type=json", "-p", toJSON([]tree{{"op": "add", "path": path.Pointer(), "value": whole}})).alsoAtSource(holder)
}

// grant adds to a role of the user's own, so that one grant does not replace another.
func (f *fix) grant(resources []string, user string) *fix {
	const group = "rbac.authorization.k8s.io"
	user = cmp.Or(user, "USER")
	name := "trimtab-doctor:" + strings.NewReplacer("/", "-", "%", "-").Replace(user)
	var rules []tree
	for _, resource := range resources {
		plural, api, _ := strings.Cut(resource, ".")
		rules = append(rules, tree{"apiGroups": []string{api}, "resources": []string{plural}, "verbs": []string{"list", "watch"}})
	}
	return f.say("Have an administrator run:").pipe(tree{"apiVersion": "v1", "kind": "List", "items": []tree{
		{"apiVersion": group + "/v1", "kind": "ClusterRole", "metadata": tree{"name": name}, "rules": rules},
		{
			"apiVersion": group + "/v1", "kind": "ClusterRoleBinding", "metadata": tree{"name": name},
			"roleRef":  tree{"apiGroup": group, "kind": "ClusterRole", "name": name},
			"subjects": []tree{{"apiGroup": group, "kind": "User", "name": user}},
		},
	}}, "auth", "reconcile")
}

// cores rounds up to 10m.
func cores(amount float64) resource.Quantity {
	return *resource.NewMilliQuantity(10*int64(math.Ceil(amount*100-1e-6)), resource.DecimalSI)
}

// bytes rounds up to a MiB.
func bytes(amount float64) resource.Quantity {
	return *resource.NewQuantity(int64(math.Ceil(amount/quantity.MiB))*quantity.MiB, resource.BinarySI)
}

func quantityOf(name corev1.ResourceName, amount float64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return cores(amount)
	}
	return bytes(amount)
}
