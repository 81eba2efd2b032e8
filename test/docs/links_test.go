package docs

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	heading     = regexp.MustCompile(`(?m)^#{1,6} +(.*?) *$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func TestEveryRelativeLinkResolves(t *testing.T) {
	for _, problem := range brokenLinks(t, repository) {
		t.Error(problem)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	tree := fstest.MapFS{
		"README.md": {Data: []byte("# 标题\n[a](docs/a.md#with-helm-4) [b](docs/a.md#with-helm-4-1) [c](#标题) [d](docs) " +
			"[e](https://example.com/x) `[f](code.md)` [g](docs/b.md) [h](docs/a.md#comment)\n\n[i]: #gone\n")},
		"docs/a.md": {Data: []byte("## With `helm` 4?\n## With Helm 4\n```sh\n# comment\n[j](code.md)\n```\n[k](../README.md)\n")},
	}
	want := []string{
		"README.md links to docs/b.md, which does not exist",
		"README.md links to docs/a.md#comment, which is not a heading",
		"README.md links to #gone, which is not a heading",
	}
	if got := brokenLinks(t, tree); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func brokenLinks(t *testing.T, tree fs.FS) []string {
	t.Helper()
	var problems []string
	for _, page := range filesIn(t, tree, ".", ".md") {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(read(t, tree, page), ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target := match[1] + match[2]
			if fault := faultOf(t, tree, page, target); fault != "" {
				problems = append(problems, fmt.Sprintf("%s links to %s, which %s", page, target, fault))
			}
		}
	}
	return problems
}

func faultOf(t *testing.T, tree fs.FS, page, target string) string {
	t.Helper()
	parsed, err := url.Parse(target)
	if err != nil {
		return "is not a URL"
	}
	if parsed.IsAbs() {
		return ""
	}
	file := page
	if parsed.Path != "" {
		file = path.Join(path.Dir(page), parsed.Path)
	}
	if _, err := fs.Stat(tree, file); err != nil {
		return "does not exist"
	}
	if parsed.Fragment != "" && path.Ext(file) == ".md" && !anchorsOf(read(t, tree, file))[parsed.Fragment] {
		return "is not a heading"
	}
	return ""
}

// anchorsOf follows GitHub: lower case, no punctuation, hyphens for spaces, and a number after a repeated heading.
func anchorsOf(text string) map[string]bool {
	anchors := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
		plain := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		anchor := plain
		for n := 1; anchors[anchor]; n++ {
			anchor = fmt.Sprintf("%s-%d", plain, n)
		}
		anchors[anchor] = true
	}
	return anchors
}
