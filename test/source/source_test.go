//go:build e2e

// Package source runs the commands with which docs/install.md installs from a git URL and imports the packages.
// They take the last commit, and not the files of the working tree.
package source

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

func TestTheDocumentedCommands(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "install.md"))
	if err != nil {
		t.Fatal(err)
	}
	home := t.TempDir()
	shell := func(folder, script string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "bash", "-euc", script)
		cmd.Dir, cmd.Env = folder, append(os.Environ(), "GIT_URL=file://"+testenv.Root(), "GOBIN="+filepath.Join(home, "bin"))
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s\n%v\n%s", script, err, output)
		}
		return string(output)
	}
	block := func(heading, language string) string {
		t.Helper()
		found := regexp.MustCompile("(?s)# " + heading + "\n.*?```" + language + "\n(.*?)```").FindSubmatch(page)
		if found == nil {
			t.Fatalf("the page has no %s block under %q", language, heading)
		}
		return string(found[1])
	}

	shell(home, block("Install the programs from a git URL", "sh"))
	want := strings.TrimSpace(shell(filepath.Join(home, "nacos-registrar"), "git describe --tags --exact-match 2>/dev/null || git rev-parse --short=12 HEAD"))
	for _, command := range []string{"bin/kubectl-nacos version --client", "bin/manager --version"} {
		if got := shell(home, command); !strings.Contains(got, want) {
			t.Errorf("%s prints %q, want %s", command, got, want)
		}
	}

	program := filepath.Join(home, "program")
	shell(home, "mkdir program && cd program && git init --quiet && go mod init example.com/program")
	if err := os.WriteFile(filepath.Join(program, "main.go"), []byte(block("Import the Go packages", "go")), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := shell(program, block("Import the Go packages", "sh")); !strings.Contains(got, "http://nacos:8848/nacos") {
		t.Errorf("the program prints %q", got)
	}
}
