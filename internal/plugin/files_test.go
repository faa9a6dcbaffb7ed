package plugin

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestFiles_EmbedsEverySourceAndNoTest(t *testing.T) {
	for _, directory := range []string{".", "acme", "middleware", "protocol", "rules"} {
		names, err := fs.Glob(os.DirFS("."), path.Join(directory, "*.go"))
		if err != nil {
			t.Fatal(err)
		}
		expected := slices.DeleteFunc(names, func(name string) bool { return name == "files.go" || strings.HasSuffix(name, "_test.go") })
		if actual := listSources(directory); len(actual) == 0 || !slices.Equal(actual, expected) {
			t.Errorf("listSources(%q) = %v, expected %v", directory, actual, expected)
		}
	}
}

// Yaegi mishandles these constructs only when it executes them, which a test inside Traefik may not cause.
func TestFiles_AvoidUnsupportedSyntax(t *testing.T) {
	for name, text := range Files() {
		if path.Ext(name) != ".go" {
			continue
		}
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, name, text, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		imported := map[string]bool{}
		for _, spec := range file.Imports {
			if imported[path.Base(strings.Trim(spec.Path.Value, `"`))] {
				t.Errorf("%s has the name of another import, and the sources become one file", spec.Path.Value)
			}
			imported[path.Base(strings.Trim(spec.Path.Value, `"`))] = true
		}
		ast.Inspect(file, func(node ast.Node) bool {
			if fault := findUnsupportedSyntax(node); fault != "" {
				t.Errorf("%s has %s", positions.Position(node.Pos()), fault)
			}
			return true
		})
	}
}

func findUnsupportedSyntax(node ast.Node) string {
	switch n := node.(type) {
	case *ast.Comment:
		return "a comment"
	case *ast.SelectStmt:
		return "a select"
	case *ast.ImportSpec:
		if strings.Contains(n.Path.Value, ".") {
			return "an import from outside the standard library"
		}
	case *ast.AssignStmt:
		if len(n.Rhs) > 1 {
			return "an assignment of several values"
		}
	case *ast.FuncLit:
		return findUnnamedParameter(n.Type)
	case *ast.FuncDecl:
		return findUnnamedParameter(n.Type)
	}
	return ""
}

func findUnnamedParameter(f *ast.FuncType) string {
	if params := f.Params.List; len(params) > 0 && len(params[0].Names) == 0 {
		return "an unnamed parameter"
	}
	return ""
}
