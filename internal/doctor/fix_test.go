package doctor

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/shard"
)

// say replaces what a shell would act on, which must never hit doctor's own words.
func TestTheCommentsOfAFixAreSafeAsWritten(t *testing.T) {
	t.Parallel()
	comments := []string{shard.Name("").Fix(), shard.Name("blue").Fix(), shard.Name("Not valid").Fix()}
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if text, ok := formatOfSay(node); ok {
				comments = append(comments, text)
			}
		}
	}
	if len(comments) < 20 {
		t.Fatalf("found only %q", comments)
	}
	for _, text := range comments {
		if unsafeInComment.MatchString(text) {
			t.Errorf("reword this without %q: %s", unsafeInComment.FindString(text), text)
		}
	}
}

func formatOfSay(node ast.Node) (string, bool) {
	call, ok := node.(*ast.CallExpr)
	if !ok {
		return "", false
	}
	if method, ok := call.Fun.(*ast.SelectorExpr); !ok || method.Sel.Name != "say" {
		return "", false
	}
	format, ok := call.Args[0].(*ast.BasicLit)
	if !ok {
		return "", false
	}
	text, err := strconv.Unquote(format.Value)
	return text, err == nil
}
