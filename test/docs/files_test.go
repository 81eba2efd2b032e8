package docs

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

// filesIn lists the files under a folder whose names end in suffix. It skips hidden folders and build output.
func filesIn(t *testing.T, tree fs.FS, folder, suffix string) []string {
	t.Helper()
	var files []string
	err := fs.WalkDir(tree, folder, func(name string, entry fs.DirEntry, err error) error {
		base := path.Base(name)
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != folder && (base[0] == '.' || slices.Contains([]string{"bin", "dist", "target"}, base)):
			return fs.SkipDir
		case !entry.IsDir() && strings.HasSuffix(name, suffix):
			files = append(files, name)
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found no %s file in %s: %v", suffix, folder, err)
	}
	return files
}

func read(t *testing.T, tree fs.FS, name string) string {
	t.Helper()
	text, err := fs.ReadFile(tree, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
