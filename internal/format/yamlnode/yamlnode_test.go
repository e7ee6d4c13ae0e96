package yamlnode

import "testing"

func TestAtTakesAMappingsOwnKeyBeforeAMergedOne(t *testing.T) {
	stream, err := Stream("base: &base {a: merged, b: merged, c: merged}\nalias: *base\nown: {a: before, <<: *base, b: after, b: again}\nlist: [a, b]\n")
	if err != nil {
		t.Fatal(err)
	}
	for keys, want := range map[[2]string]string{
		{"own", "a"}: "before", {"own", "b"}: "after", {"own", "c"}: "merged", {"own", "d"}: "", {"own", "<<"}: "",
		{"alias", "a"}: "merged", {"list", "a"}: "", {"absent", "a"}: "",
	} {
		if got := TextAt(stream.Content[0], keys[:]...); got != want {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
	if allocations := testing.AllocsPerRun(10, func() { At(stream.Content[0], "base", "c") }); allocations > 0 {
		t.Errorf("a lookup with no merge key allocates %v times", allocations)
	}
}
