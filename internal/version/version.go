// Package version holds the version of both programs.
package version

import "runtime/debug"

// Version is set by the linker. Without that, as under `go install`, it is what Go recorded from git.
var Version string

func init() {
	if Version != "" {
		return
	}
	Version = "dev"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		Version = info.Main.Version
	}
}
