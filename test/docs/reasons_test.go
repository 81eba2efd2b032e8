package docs

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

const troubleshooting = "docs/troubleshooting.md"

var (
	reasonValue = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
	// reasonName matches the constants, variables and fields that hold a reason.
	reasonName = regexp.MustCompile(`^[rR]eason($|[A-Z])|Reason$`)
	// apiReasonName matches the API's names for the reasons of gates, Events and peers.
	apiReasonName = regexp.MustCompile(`^(Gate|Event|Peer)[A-Z]`)
	// reasonArgument says which argument is the reason, for each function that takes one.
	reasonArgument = map[string]int{"Because": 0, "serverEvent": 2, "Eventf": 3}
)

func TestTroubleshootingHasExactlyTheReasonsOfTheSource(t *testing.T) {
	inSource := reasonsInSource(t, repository, "api", "cmd", "controllers", "internal")
	onPage := reasonsOnPage(read(t, repository, troubleshooting))
	for _, reason := range slices.Sorted(maps.Keys(inSource)) {
		if !slices.Contains(onPage, reason) {
			t.Errorf("%s has the reason %s: add it to a table in %s whose first column is Reason", inSource[reason], reason, troubleshooting)
		}
	}
	for _, reason := range onPage {
		if inSource[reason] == "" {
			t.Errorf("%s explains the reason %s, which the source does not have", troubleshooting, reason)
		}
	}
}

func TestReasonsAreFoundHoweverTheyAreWritten(t *testing.T) {
	tree := fstest.MapFS{
		"v1alpha1/a.go": {Data: []byte(`package v1alpha1; const ReasonA, GateB, ConditionNo = "A", "B", "No"`)},
		"x/x_test.go":   {Data: []byte(`package x; const ReasonNo = "No"`)},
		"x/x.go": {Data: []byte(`package x
			const reasonC, EventNo = "C", "No"
			func f() {
				_ = Cause{Reason: "D", Message: "No"}
				link.Reason = "E"
				kube.Because("F", "No")
				events.Eventf(pod, nil, "No", "G", "No", "No")
			}`)},
	}
	if got, want := slices.Sorted(maps.Keys(reasonsInSource(t, tree, "."))), strings.Fields("A B C D E F G"); !slices.Equal(got, want) {
		t.Errorf("the source gave %q, want %q", got, want)
	}
	page := "| Reason | Fix |\n|---|---|\n| `A`, `B` | `No` |\n\n| Phase | Fix |\n|---|---|\n| `No` | |\n"
	if got, want := reasonsOnPage(page), []string{"A", "B"}; !slices.Equal(got, want) {
		t.Errorf("the page gave %q, want %q", got, want)
	}
}

// reasonsInSource maps each reason to a file that spells it out.
func reasonsInSource(t *testing.T, tree fs.FS, folders ...string) map[string]string {
	t.Helper()
	reasons := map[string]string{}
	for _, folder := range folders {
		for _, name := range filesIn(t, tree, folder, ".go") {
			if strings.HasSuffix(name, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, read(t, tree, name), parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				for _, expression := range reasonExpressions(node, path.Base(path.Dir(name)) == "v1alpha1") {
					if literal, ok := expression.(*ast.BasicLit); ok {
						if value, err := strconv.Unquote(literal.Value); err == nil && reasonValue.MatchString(value) {
							reasons[value] = name
						}
					}
				}
			}
		}
	}
	return reasons
}

// reasonExpressions returns what a node declares, assigns or passes as a reason.
func reasonExpressions(node ast.Node, inAPI bool) []ast.Expr {
	var names, values, found []ast.Expr
	switch node := node.(type) {
	case *ast.ValueSpec:
		for _, name := range node.Names {
			names = append(names, name)
		}
		values = node.Values
	case *ast.AssignStmt:
		names, values = node.Lhs, node.Rhs
	case *ast.KeyValueExpr:
		names, values = []ast.Expr{node.Key}, []ast.Expr{node.Value}
	case *ast.CallExpr:
		if i, ok := reasonArgument[lastName(node.Fun)]; ok && i < len(node.Args) {
			return node.Args[i : i+1]
		}
	}
	for i := range min(len(names), len(values)) {
		if name := lastName(names[i]); reasonName.MatchString(name) || (inAPI && apiReasonName.MatchString(name)) {
			found = append(found, values[i])
		}
	}
	return found
}

func lastName(expression ast.Expr) string {
	switch expression := expression.(type) {
	case *ast.Ident:
		return expression.Name
	case *ast.SelectorExpr:
		return expression.Sel.Name
	}
	return ""
}

// reasonsOnPage reads the first column of each table in which that column is named Reason.
func reasonsOnPage(page string) []string {
	var reasons []string
	inTable := false
	for line := range strings.Lines(page) {
		row, isRow := strings.CutPrefix(line, "|")
		first, _, _ := strings.Cut(row, "|")
		inTable = isRow && (inTable || strings.TrimSpace(first) == "Reason")
		if inTable {
			for _, span := range codeSpan.FindAllString(first, -1) {
				reasons = append(reasons, strings.Trim(span, "`"))
			}
		}
	}
	return reasons
}
